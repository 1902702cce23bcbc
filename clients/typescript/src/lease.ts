/// <reference lib="esnext.disposable" preserve="true" />

import type { Millis, Token } from "./core/units.js";

/**
 * One unbroken holding of a name. It renews itself, and keeps the process alive, until it is
 * released or lost. It is never acquired again behind its holder's back.
 */
export interface Lease {
  /** With slots it is the slot's, such as `x#2`, and it is that name which the token fences. */
  readonly name: string;
  readonly token: Token;
  /** The token to show to a fence. Readers that overlap have the same one; for other leases it is `token`. */
  readonly fenceToken: Token;
  readonly holder: string;
  /** The scheduled time that a claim with a schedule stands for. */
  readonly scheduledAt: Date | undefined;

  /**
   * Aborts when the work must stop: with a `LostError`, a `YieldError`, or the reason of the
   * claim's signal. Its `aborted` and `throwIfAborted` read the clock.
   */
  readonly signal: AbortSignal;
  /** False once the lease is lost or released. It reads the clock, so it is right even after the event loop was blocked. */
  readonly held: boolean;
  /** Throws a `LostError` unless the lease is `held`. */
  throwIfLost(): void;
  /** The time for which nobody else can hold the name. After a loss it counts down what is left of the grace. */
  readonly remainingMs: Millis;

  /** The latest renewal found a claim of higher priority waiting. Nothing is taken by force. */
  readonly yieldRequested: boolean;
  /** Aborts when `yieldRequested` becomes true. If that claim leaves the line, a new signal takes its place. */
  readonly yieldSignal: AbortSignal;

  /**
   * Changes the value or the TTL, keeps the token, and renews. Calls take turns. After an
   * `UnavailableError` or an abort the change may still take effect, but never after a later one.
   */
  update(change: Change): Promise<void>;

  /**
   * Frees the name, so the work must have stopped. It rejects with a `LostError` if the tenure was not
   * unbroken. Unless told of a failure, it starts the claim's cooldown or settles its scheduled time,
   * and rejects unless that is recorded. Calling it again gives the same result.
   */
  release(outcome?: Outcome): Promise<void>;
  /** Stops renewing and never releases, for when the work cannot be shown to have stopped. */
  abandon(): void;
  /** Releases, unless that has been done. It cannot tell how the block ended, so it records no success. */
  [Symbol.asyncDispose](): Promise<void>;
}

/** What is left out stays as it is. */
export interface Change {
  value?: string | undefined;
  /** A shorter one does not bring forward a deadline that the lease already has. */
  ttlMs?: Millis | undefined;
  signal?: AbortSignal | undefined;
}

/** How a tenure went. */
export interface Outcome {
  /** No cooldown starts, and a scheduled time stays open. */
  failed?: boolean | undefined;
  /** Up to 256 bytes, for the name's history. */
  note?: string | undefined;
}
