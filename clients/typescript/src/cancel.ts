// Cancellation inside the client. An AbortSignal warns at its eleventh listener and walks all of
// them for each new one, which will not do for 10,000 claims that share one.

type Listener = (reason: unknown) => void;

const followers = new WeakMap<AbortSignal, { readonly listeners: Set<Listener>; readonly tell: () => void }>();

/** Is `Cancel.listen` for a signal. All who follow one share a single listener on it. */
export function follow(signal: AbortSignal, listener: Listener): () => void {
  if (signal.aborted) {
    listener(signal.reason);
    return () => undefined;
  }
  const shared = followers.get(signal) ?? {
    listeners: new Set<Listener>(),
    tell: (): void => { shared.listeners.forEach((each) => { each(signal.reason); }); },
  };
  followers.set(signal, shared);
  if (shared.listeners.add(listener).size === 1) {
    signal.addEventListener("abort", shared.tell);
  }
  return () => {
    // Node keeps a signal from AbortSignal.any or timeout in memory for as long as it has a listener.
    if (shared.listeners.delete(listener) && shared.listeners.size === 0) {
      signal.removeEventListener("abort", shared.tell);
    }
  };
}

export class Cancel {
  cancelled = false;
  reason: unknown;
  readonly #listeners = new Set<Listener>();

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
  listen(listener: Listener): () => void {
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
    const end: Listener = (reason) => { either.cancel(reason); };
    const links = [signal && follow(signal, end), this.listen(end)];
    try {
      return await operation(either);
    } finally {
      links.forEach((unlink) => { unlink?.(); });
    }
  }
}
