// A heap of things that are due, so that one timer serves any number of leases.

import type { Instant } from "./units.js";

interface Entry<T> {
  readonly item: T;
  at: Instant;
  index: number;
}

export class Deadlines<T> {
  readonly #heap: Entry<T>[] = [];
  readonly #entries = new Map<T, Entry<T>>();

  /** The earliest. */
  get first(): { readonly item: T; readonly at: Instant } | undefined {
    return this.#heap[0];
  }

  /** Adds an item, or moves it. */
  set(item: T, at: Instant): void {
    let entry = this.#entries.get(item);
    if (!entry) {
      entry = { item, at, index: this.#heap.length };
      this.#entries.set(item, entry);
      this.#heap.push(entry);
    }
    entry.at = at;
    this.#sift(entry);
  }

  delete(item: T): void {
    const entry = this.#entries.get(item);
    const last = entry && this.#heap.pop();
    this.#entries.delete(item);
    if (entry && last && last !== entry) {
      last.index = entry.index;
      this.#heap[last.index] = last;
      this.#sift(last);
    }
  }

  #sift(entry: Entry<T>): void {
    for (;;) {
      const parent = entry.index > 0 ? this.#heap[(entry.index - 1) >> 1] : undefined;
      const left = this.#heap[2 * entry.index + 1];
      const right = this.#heap[2 * entry.index + 2];
      const child = left && right && right.at < left.at ? right : left;
      const other = parent && parent.at > entry.at ? parent : child && child.at < entry.at ? child : undefined;
      if (!other) {
        return;
      }
      [entry.index, other.index] = [other.index, entry.index];
      this.#heap[entry.index] = entry;
      this.#heap[other.index] = other;
    }
  }
}
