// Cancellation inside the client. An AbortSignal warns at its eleventh listener and walks all of
// them for each new one, which will not do for 10,000 claims that share one.

const ofSignal = new WeakMap<AbortSignal, Cancel>();

export class Cancel {
  cancelled = false;
  reason: unknown;
  readonly #listeners = new Set<(reason: unknown) => void>();

  /** The one that follows a signal. */
  static of(signal: AbortSignal): Cancel {
    const cancel = ofSignal.get(signal) ?? new Cancel();
    if (signal.aborted) {
      cancel.cancel(signal.reason);
    } else if (!ofSignal.has(signal)) {
      ofSignal.set(signal, cancel);
      signal.addEventListener("abort", () => { cancel.cancel(signal.reason); }, { once: true });
    }
    return cancel;
  }

  cancel(reason: unknown): void {
    if (!this.cancelled) {
      this.cancelled = true;
      this.reason = reason;
      this.#listeners.forEach((listener) => { listener(reason); });
      this.#listeners.clear();
    }
  }

  throwIfCancelled(): void {
    if (this.cancelled) {
      throw this.reason;
    }
  }

  /** Calls the listener on cancellation, at once if that is past. The result stops listening. */
  listen(listener: (reason: unknown) => void): () => void {
    if (this.cancelled) {
      listener(this.reason);
    } else {
      this.#listeners.add(listener);
    }
    return () => this.#listeners.delete(listener);
  }

  /** Waits for what `begin` starts. On cancellation it calls what `begin` returned, and rejects. */
  async wait<T>(begin: (resolve: (value: T | Promise<T>) => void) => () => void): Promise<T> {
    this.throwIfCancelled();
    let unlisten = (): void => undefined;
    try {
      return await new Promise<T>((resolve, reject) => {
        const stop = begin(resolve);
        unlisten = this.listen((reason) => {
          stop();
          // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors -- A signal's reason can be anything.
          reject(reason);
        });
      });
    } finally {
      unlisten();
    }
  }

  /** Waits for a promise, which goes on if this is cancelled first. */
  async race<T>(promise: Promise<T>): Promise<T> {
    promise.catch(() => undefined); // Nobody may be left to hear of it.
    return this.wait<T>((resolve) => {
      const settled = (): void => { resolve(promise); };
      promise.then(settled, settled);
      return () => undefined;
    });
  }

  /** Runs an operation that ends with this, or with a caller's signal. The operation may end it too. */
  async or<T>(signal: AbortSignal | undefined, operation: (cancel: Cancel) => Promise<T>): Promise<T> {
    const either = new Cancel();
    const links = (signal ? [Cancel.of(signal), this] : [this]).map((parent) => parent.listen((reason) => { either.cancel(reason); }));
    try {
      return await operation(either);
    } finally {
      links.forEach((unlink) => { unlink(); });
    }
  }
}
