import type { Cancel } from "./cancel.js";

/** Lets a number of operations run at once. The others wait in order, each for its own caller. */
export class Limiter {
  #free: number;
  readonly #waiting = new Set<() => void>();

  constructor(limit: number) {
    this.#free = limit;
  }

  async run<T>(cancel: Cancel, operation: () => Promise<T>): Promise<T> {
    if (this.#free > 0) {
      this.#free--;
    } else {
      await cancel.wait<undefined>((resolve) => {
        const admit = (): void => { resolve(undefined); };
        this.#waiting.add(admit);
        return () => this.#waiting.delete(admit);
      });
    }
    try {
      return await operation();
    } finally {
      const [next] = this.#waiting;
      if (next) {
        this.#waiting.delete(next);
        next();
      } else {
        this.#free++;
      }
    }
  }
}
