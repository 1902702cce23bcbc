// The asking for a lease, up to a grant that is fit to use. A driver makes the call that
// `next` returns, hands its reply to `answered`, and does what that decides.

import { failingSince, limitPauseMs, PATIENCE_MS, pauseMs } from "./backoff.js";
import type { Refusal, Reply } from "./reply.js";
import type { LeaseInfo } from "./state.js";
import type { Terms } from "./terms.js";
import { NEVER, type Instant, type Millis, type Random } from "./units.js";

/** Stops a client whose every reply is too late from keeping others from a name. */
const MAX_WASTED_REPLIES = 10;
/** Bounds how long a frozen waiter stays in line. */
const MAX_WAIT_CALL_MS: Millis = 5000;
/** Short, because only a reply shows that the claim is in line. */
const FIRST_WAIT_CALL_MS: Millis = 100;
/** The most of a restore's hold-off that a claim sits out if it does not wait. */
const BRIEF_HOLD_OFF_MS: Millis = PATIENCE_MS / 2;

export type Call =
  | { readonly op: "acquire"; readonly requestId: string; readonly waitMs: Millis; readonly waitedMs: Millis }
  /** Renews a grant that came too late to be used as it is. */
  | { readonly op: "renew"; readonly grant: LeaseInfo }
  /** Withdraws a request id, to make way for the next. */
  | { readonly op: "withdraw"; readonly requestId: string };

export type Decision =
  | { readonly kind: "again"; readonly afterMs: Millis }
  | { readonly kind: "hold"; readonly grant: LeaseInfo; readonly sent: Instant }
  | { readonly kind: "fail"; readonly refusal: Refusal };

const AT_ONCE: Decision = { kind: "again", afterMs: 0 };

export class Acquisition {
  /** An attempt under the present request id went unanswered, so a copy may be on its way. */
  unsure = false;
  /** A server has said that the name is held. The claim then outlasts any outage. */
  inLine = false;
  /** How many attempts in a row have had no useful answer. */
  failures = 0;

  readonly #terms: Terms;
  readonly #firstId: string;
  readonly #began: Instant;
  readonly #waits: boolean;
  readonly #waitUntil: Instant;
  #giveUp: Instant = NEVER;
  #restarts = 0;
  #wasted = 0;
  #retiring = false;
  #grant: LeaseInfo | undefined;
  #out: { readonly call: Call; readonly sent: Instant } | undefined;

  /** `requestId` must be random and new. A `maxWaitMs` of 0 only tries. */
  constructor(began: Instant, requestId: string, terms: Terms, maxWaitMs: Millis) {
    this.#terms = terms;
    this.#firstId = requestId;
    this.#began = began;
    this.#waits = maxWaitMs > 0;
    this.#waitUntil = this.#waits ? began + maxWaitMs : NEVER;
  }

  get requestId(): string {
    return this.#restarts === 0 ? this.#firstId : `${this.#firstId}.${String(this.#restarts)}`;
  }

  /** Whether the server may have a grant or a place in line for this claim, now or later. */
  get mustWithdraw(): boolean {
    return this.unsure || this.inLine || this.#grant !== undefined || this.#out !== undefined;
  }

  /** `now` must be read before the call leaves. */
  next(now: Instant): Call {
    const call = this.#choose(now);
    this.#out = { call, sent: now };
    return call;
  }

  #choose(now: Instant): Call {
    const { requestId } = this;
    if (this.#retiring) {
      return { op: "withdraw", requestId };
    }
    if (this.#grant) {
      return { op: "renew", grant: this.#grant };
    }
    const longest = this.inLine ? MAX_WAIT_CALL_MS : FIRST_WAIT_CALL_MS;
    const waitMs = this.#waits ? Math.max(Math.min(this.#terms.ttlMs * 0.3, longest, this.#waitUntil - now), 1) : 0;
    return { op: "acquire", requestId, waitMs, waitedMs: this.#waits ? now - this.#began : 0 };
  }

  /** `now` must be read after the reply arrived. A withdrawal's reply has no lease. */
  answered(now: Instant, reply: Reply<LeaseInfo | undefined>, random: Random): Decision {
    if (!this.#out) {
      throw new Error("a reply came to no call");
    }
    const { call, sent } = this.#out;
    this.#out = undefined;
    if (reply.code === "unavailable") {
      this.unsure ||= call.op === "acquire" && !reply.unsent;
      return this.#unanswered(now, sent, reply, random);
    }
    if (reply.code === "resource_exhausted") {
      // An outage fills a server's limits, and a waiter must outlast that.
      const outlasts = call.op !== "acquire" || (this.#waits && (this.inLine || this.unsure));
      return outlasts ? this.#retry(now, sent, reply, limitPauseMs(random)) : { kind: "fail", refusal: reply };
    }
    if (reply.code === "unimplemented" && this.inLine) {
      // The cluster that put the claim in line was new enough, so this node is behind.
      return this.#retry(now, sent, reply, pauseMs(++this.failures, random));
    }
    this.#giveUp = NEVER;
    if (reply.code === "aborted") {
      return this.#held(now, sent, call, reply, random);
    }
    this.failures = 0;
    if (call.op === "withdraw") {
      this.#nextRequestId();
      return AT_ONCE;
    }
    if (reply.code === "ok") {
      return this.#granted(now, sent, call, reply.value);
    }
    return reply.code === "failed_precondition" ? this.#restart() : { kind: "fail", refusal: reply };
  }

  #granted(now: Instant, sent: Instant, call: Call, grant: LeaseInfo | undefined): Decision {
    this.#grant = grant;
    if (grant && now - sent <= this.#terms.withTtl(grant.ttlMs).periodMs) {
      return { kind: "hold", grant, sent };
    }
    // Too much of the TTL may be gone, or all of it, so renew it first.
    return call.op === "acquire" ? AT_ONCE : this.#tooLate();
  }

  #held(now: Instant, sent: Instant, call: Call, refusal: Refusal, random: Random): Decision {
    this.inLine = this.#waits;
    this.#wasted = 0;
    if (!this.#waits || now >= this.#waitUntil) {
      return { kind: "fail", refusal };
    }
    // If the server did not wait, we must not spin.
    const hasty = call.op === "acquire" && now - sent < call.waitMs / 2;
    this.failures = hasty ? this.failures + 1 : 0;
    return hasty ? { kind: "again", afterMs: pauseMs(this.failures, random) } : AT_ONCE;
  }

  #unanswered(now: Instant, sent: Instant, refusal: Refusal, random: Random): Decision {
    const holdOffMs = refusal.holdOffMs ?? 0;
    if (holdOffMs > 0 && this.#waits) {
      this.#giveUp = NEVER;
      return this.#retry(now, now, refusal, limitPauseMs(random)); // An admin may end it at any moment.
    }
    if (holdOffMs > BRIEF_HOLD_OFF_MS) {
      return { kind: "fail", refusal };
    }
    return this.#retry(now, sent, refusal, pauseMs(++this.failures, random));
  }

  #retry(now: Instant, sent: Instant, refusal: Refusal, afterMs: Millis): Decision {
    if (!this.inLine) {
      this.#giveUp = Math.min(this.#giveUp, failingSince(sent, now) + PATIENCE_MS);
    }
    const leftMs = Math.min(this.#giveUp, this.#waitUntil) - now;
    return leftMs > 0 ? { kind: "again", afterMs: Math.min(afterMs, leftMs) } : { kind: "fail", refusal };
  }

  /** The grant has ended unseen. Its request id is refused while a revoked lease lingers. */
  #restart(): Decision {
    this.#grant = undefined;
    // An unanswered copy could still be granted, and we would wait behind it.
    this.#retiring = this.unsure;
    if (!this.#retiring) {
      this.#nextRequestId();
    }
    return this.#tooLate();
  }

  #nextRequestId(): void {
    this.#restarts++;
    this.#retiring = false;
    this.unsure = false;
  }

  #tooLate(): Decision {
    if (++this.#wasted < MAX_WASTED_REPLIES) {
      return AT_ONCE;
    }
    const message = `grants arrive too late for a ttlMs of ${String(this.#terms.ttlMs)}: give a longer one`;
    return { kind: "fail", refusal: { code: "unavailable", message } };
  }
}
