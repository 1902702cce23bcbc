// The timing of a held lease: when to renew it, and when it is lost.

import type { Code } from "./reply.js";
import type { Terms } from "./terms.js";
import { NEVER, type Instant, type Millis, type Random } from "./units.js";

/** One request that renews. `sent` must be read before it leaves. */
export interface Attempt {
  readonly sent: Instant;
}

/** In each method, `now` must be read after whatever it reports has happened. */
export class Tenure {
  /** The latest renewal found a claim of higher priority waiting. */
  yieldRequested = false;

  #terms: Terms;
  #safeUntil: Instant = -Infinity;
  #lostAt: Instant = -Infinity;
  #over = false;
  /** When the latest attempt that is known to have succeeded was sent. */
  #renewedAt: Instant;
  #due: Instant;
  #awaited: Attempt | undefined;
  #failures = 0;

  constructor(terms: Terms, grant: Attempt, random: Random) {
    this.#terms = terms;
    this.#renewedAt = grant.sent;
    this.#due = terms.renewalAfter(grant.sent, random);
    this.#extend(grant, terms);
  }

  get terms(): Terms {
    return this.#terms;
  }

  /** When there is next something to do. */
  get wake(): Instant {
    return Math.min(this.#due, this.#lostAt);
  }

  /** Once this has been false it stays so: the work may have been told to stop. */
  isHeld(now: Instant): boolean {
    this.#over ||= now >= this.#lostAt;
    return !this.#over;
  }

  /** The time to the safe deadline. After a loss, that is what is left of the grace. */
  remainingMs(now: Instant): Millis {
    return Math.max(this.#safeUntil - now, 0);
  }

  /**
   * When an attempt is overdue. A proxy with no health checks may give each of four tries to a frozen
   * node, so the last before the loss come faster. A cluster that is only slow has answered before then.
   */
  silenceLimitMs(attempt: Attempt): Millis {
    const limitMs = this.#terms.renewLimitMs;
    return this.#lostAt - attempt.sent > 2 * limitMs ? limitMs : limitMs / 5;
  }

  /** Nothing more is due until the attempt has succeeded, failed or become overdue. */
  renewing(attempt: Attempt): void {
    this.#awaited = attempt;
    this.#due = NEVER;
  }

  /** Takes any attempt's success, however overdue, with the TTL that it gave. */
  renewed(now: Instant, attempt: Attempt, ttlMs: Millis, yieldRequested: boolean, random: Random): void {
    if (!this.isHeld(now)) {
      return;
    }
    const terms = this.#terms.withTtl(ttlMs);
    this.#extend(attempt, terms);
    if (attempt.sent >= this.#renewedAt) {
      // A longer TTL slows the pace only when it is heard again, since this reply
      // may be from before an update that shortened it.
      this.#due = Math.min(terms.renewalAfter(attempt.sent, random), this.#terms.renewalAfter(attempt.sent, random));
      this.#renewedAt = attempt.sent;
      this.#terms = terms;
      this.#awaited = undefined;
      this.#failures = 0;
      this.yieldRequested = yieldRequested;
    }
  }

  /** Takes an update's success. It puts off no renewal, since only those bring a request to yield. */
  updated(now: Instant, attempt: Attempt, ttlMs: Millis, random: Random): void {
    if (this.isHeld(now)) {
      this.#terms = this.#terms.withTtl(ttlMs);
      this.#extend(attempt, this.#terms);
      this.#due = Math.min(this.#due, this.#terms.renewalAfter(attempt.sent, random));
    }
  }

  /** Takes a failure after which the lease may still be current. */
  failed(now: Instant, attempt: Attempt, why: Code | "overdue", random: Random): void {
    if (attempt !== this.#awaited) {
      return;
    }
    this.#awaited = undefined;
    if (why === "overdue") {
      this.#due = now;
    } else if (why === "resource_exhausted") {
      // Unlike a change of leader, an overload is made worse by asking often.
      this.#due = now + (this.#terms.renewLimitMs * (1 + random)) / 2;
    } else {
      this.#due = now + this.#terms.renewPauseMs(++this.#failures);
    }
  }

  /** After a forced revoke no time is safe, so the work gets its grace and no more. */
  refused(now: Instant): void {
    this.#safeUntil = Math.min(this.#safeUntil, now + this.#terms.graceMs);
    this.#over = true;
  }

  /** Stops renewing, and leaves the safe deadline where it is. */
  stop(): void {
    this.#over = true;
  }

  /** `terms` must be those of that very reply, since an update may have changed the TTL unseen. */
  #extend(attempt: Attempt, terms: Terms): void {
    // The server started counting no earlier than the send. How much later we cannot
    // know, so the whole round trip comes out of our share. A shorter TTL takes back
    // no time that has been given.
    const safeUntil = attempt.sent + terms.ttlMs - terms.guardBandMs;
    this.#safeUntil = Math.max(this.#safeUntil, safeUntil);
    this.#lostAt = Math.max(this.#lostAt, safeUntil - terms.graceMs);
  }
}
