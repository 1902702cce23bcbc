// A lease's timeline, which follows from its TTL.

import type { Instant, Millis, Random } from "./units.js";

/** What a user may set. Each defaults to a share of whatever the TTL is. */
export interface Margins {
  readonly guardBandMs?: Millis | undefined;
  readonly graceMs?: Millis | undefined;
}

export class Terms {
  /** The part of the TTL that is left to the drift of clocks. */
  readonly guardBandMs: Millis;
  /** How long before the safe deadline an unrenewed lease is lost. */
  readonly graceMs: Millis;
  /** The time between renewals: 0.3 TTL, or less if the margins leave too little for retries. */
  readonly periodMs: Millis;

  constructor(
    readonly ttlMs: Millis,
    readonly margins: Margins,
  ) {
    // Every clock that Node can read on Linux follows the time daemon, and chrony slows it by up
    // to 8.3%. So the guard band is twice the usual 5%, and takes the difference from the grace.
    this.guardBandMs = margins.guardBandMs ?? ttlMs * 0.1;
    this.graceMs = margins.graceMs ?? ttlMs * 0.15;
    // Another's update can leave no room at all, and we must not then spin.
    this.periodMs = Math.min(ttlMs * 0.3, Math.max(this.#roomMs, ttlMs / 5) * 0.4);
  }

  get #roomMs(): Millis {
    return this.ttlMs - this.guardBandMs - this.graceMs;
  }

  get leaveTimeToRenew(): boolean {
    return this.#roomMs >= this.ttlMs / 5;
  }

  /** How long a renewal is waited for, so that four or so fit before the lease is lost. */
  get renewLimitMs(): Millis {
    return Math.min(this.periodMs / 3, 5000);
  }

  withTtl(ttlMs: Millis): Terms {
    return ttlMs === this.ttlMs ? this : new Terms(ttlMs, this.margins);
  }

  /**
   * When to renew next. It is up to a tenth early, so that clients which started together
   * drift apart, and falls on a grid, so that one client's renewals share requests.
   */
  renewalAfter(sent: Instant, random: Random): Instant {
    const due = sent + this.periodMs * (1 - random / 10);
    const grain = 2 ** Math.floor(Math.log2(this.periodMs / 20));
    return Math.floor(due / grain) * grain;
  }

  /** The pause after that many renewals in a row have failed. */
  renewPauseMs(failures: number): Millis {
    return Math.min(2 ** (failures - 1), this.periodMs / 15, 1000);
  }
}
