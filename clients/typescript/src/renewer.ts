// Renews all of a client's leases from one timer, and ends those that it cannot. It never
// waits for a call, so no server can delay the end of a lease.

import { Cancel } from "./cancel.js";
import { PATIENCE_MS } from "./core/backoff.js";
import { Deadlines } from "./core/deadlines.js";
import type { Renewal, Reply } from "./core/reply.js";
import type { Attempt, Tenure } from "./core/tenure.js";
import { NEVER, type Instant, type Millis, type Token } from "./core/units.js";
import type { Platform } from "./platform.js";
import type { Pool } from "./pool.js";
import { renewMany } from "./wire.js";

/** Keeps a request within nginx's default limit of 1 MiB. */
const MAX_BATCH = 1024;
/** Timers stand still while the machine is suspended, so the clock is read at least this often. */
const MAX_SLEEP_MS: Millis = 250;
/** How many overdue requests are still listened to. On a slow server the first reply comes first, so the latest makes way. */
const MAX_OVERDUE = 64;

export interface Renewable {
  readonly name: string;
  readonly token: Token;
  readonly tenure: Tenure;
  /** Whether it is still held. If not, it has been removed. */
  observe(now: Instant): boolean;
  answered(now: Instant, attempt: Attempt, reply: Reply<Renewal> | "overdue"): void;
  clientClosed(): void;
}

export class Renewer {
  readonly #deadlines = new Deadlines<Renewable>();
  /** The requests that are out, and those of them that are overdue. */
  readonly #requests = new Set<Cancel>();
  readonly #overdue = new Set<Cancel>();
  #wakesAt: Instant = NEVER;
  #stopTimer: (() => void) | undefined;

  constructor(
    readonly pool: Pool,
    readonly platform: Platform,
  ) {}

  /** Follows each change to a held lease's tenure. */
  schedule(lease: Renewable): void {
    this.#deadlines.set(lease, lease.tenure.wake);
    this.#arm(lease.tenure.wake);
  }

  remove(lease: Renewable): void {
    this.#deadlines.delete(lease);
    if (!this.#deadlines.first) {
      // Nothing is left that would keep the process alive.
      this.#stopTimer?.();
      this.#wakesAt = NEVER;
      this.#requests.forEach((request) => { request.cancel(undefined); });
    }
  }

  stop(): void {
    while (this.#deadlines.first) {
      this.#deadlines.first.item.clientClosed();
    }
  }

  #arm(at: Instant): void {
    if (at < this.#wakesAt) {
      const now = this.platform.now();
      this.#stopTimer?.();
      this.#wakesAt = Math.min(at, now + MAX_SLEEP_MS);
      this.#stopTimer = this.platform.setTimer(this.#wakesAt - now, () => { this.#wake(); });
    }
  }

  #wake(): void {
    const attempt: Attempt = { sent: this.platform.now() };
    const due: Renewable[] = [];
    for (let first = this.#deadlines.first; first && first.at <= attempt.sent; first = this.#deadlines.first) {
      const lease = first.item;
      if (lease.observe(attempt.sent)) {
        lease.tenure.renewing(attempt);
        this.#deadlines.set(lease, lease.tenure.wake);
        due.push(lease);
      }
    }
    this.#wakesAt = NEVER;
    this.#arm(this.#deadlines.first?.at ?? NEVER);
    for (let from = 0; from < due.length; from += MAX_BATCH) {
      void this.#send(due.slice(from, from + MAX_BATCH), attempt);
    }
  }

  async #send(leases: readonly Renewable[], attempt: Attempt): Promise<void> {
    const cancel = new Cancel();
    const tell = (outcome: (i: number) => Reply<Renewal> | "overdue"): void => {
      const now = this.platform.now();
      leases.forEach((lease, i) => { lease.answered(now, attempt, outcome(i)); });
    };
    const overdue = {
      afterMs: Math.min(...leases.map((lease) => lease.tenure.silenceLimitMs(attempt))),
      notify: (): void => {
        if (this.#overdue.add(cancel).size > MAX_OVERDUE) {
          cancel.cancel(undefined);
        }
        tell(() => "overdue");
      },
    };
    const request = { leases: leases.map(({ name, token }) => ({ name, token })) };
    this.#requests.add(cancel);
    try {
      const reply = await this.pool.attempt(renewMany(leases), request, { cancel, limitMs: PATIENCE_MS, overdue });
      // Only a lease's own outcome can say that it is lost.
      tell((i) => (reply.code === "ok" ? (reply.value[i] ?? "overdue") : { code: failureCode(reply.code), message: reply.message }));
    } catch (error) {
      if (!cancel.cancelled) {
        throw error;
      }
    } finally {
      this.#requests.delete(cancel);
      this.#overdue.delete(cancel);
    }
  }
}

function failureCode(code: string): "resource_exhausted" | "unavailable" {
  return code === "resource_exhausted" ? code : "unavailable";
}
