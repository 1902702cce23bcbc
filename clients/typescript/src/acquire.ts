// Makes the calls that an acquisition asks for.

import type { Cancel } from "./cancel.js";
import { checkTerms, type Claim } from "./claim.js";
import { Acquisition, type Call, type Decision } from "./core/acquisition.js";
import type { Reply } from "./core/reply.js";
import type { LeaseInfo } from "./core/state.js";
import { Terms } from "./core/terms.js";
import type { Millis, Token } from "./core/units.js";
import { errorOf, UnavailableError } from "./errors.js";
import { HeldLease } from "./held-lease.js";
import { sleep } from "./platform.js";
import { releaseLater } from "./release.js";
import type { Session } from "./session.js";
import { Acquire, claimRequest, duration, Release, Renew } from "./wire.js";

/** How long after `maxWaitMs` a server's answer may still come, to say who holds the name. */
const OVERTIME_MS: Millis = 1000;

/** The claim must have been checked. */
export function acquire(session: Session, claim: Claim): Promise<HeldLease> {
  return session.track(session.closing.or(claim.signal, (cancel) => new Claimant(session, claim, cancel).acquire()));
}

class Claimant {
  readonly #terms: Terms;
  readonly #core: Acquisition;
  #inTheWay: Token | undefined;
  #lastFailure = "no server answered";
  #toldOfHoldOff = false;

  constructor(
    readonly session: Session,
    readonly claim: Claim,
    readonly cancel: Cancel,
  ) {
    const { platform, settings } = session;
    this.#terms = checkTerms(new Terms(claim.ttlMs, { guardBandMs: settings.guardBandMs, graceMs: claim.graceMs }));
    this.#core = new Acquisition(platform.now(), platform.requestId(), this.#terms, claim.maxWaitMs ?? Infinity);
  }

  async acquire(): Promise<HeldLease> {
    const { session, claim, cancel } = this;
    const core = this.#core;
    const stopTimer = claim.maxWaitMs && session.platform.setTimer(claim.maxWaitMs + OVERTIME_MS, () => {
      cancel.cancel(new UnavailableError(`maxWaitMs has run out for ${claim.name}: ${this.#lastFailure}`));
    });
    try {
      for (;;) {
        const decision = await (core.inLine ? this.#step() : session.lanes.claims.run(cancel, () => this.#step()));
        cancel.throwIfCancelled();
        if (decision.kind === "hold") {
          const strayId = core.unsure ? core.requestId : undefined;
          return new HeldLease(session, { claim, terms: this.#terms, info: decision.grant, sent: decision.sent, strayId });
        }
        if (decision.kind === "fail") {
          throw errorOf(decision.refusal);
        }
        await sleep(session.platform, decision.afterMs, cancel);
      }
    } catch (error) {
      if (core.mustWithdraw && session.pool.hasCalled) {
        releaseLater(session, { name: claim.name, requestId: core.requestId }, claim.ttlMs);
      }
      throw error;
    } finally {
      if (stopTimer) {
        stopTimer();
      }
    }
  }

  async #step(): Promise<Decision> {
    const { platform } = this.session;
    this.cancel.throwIfCancelled();
    const reply = await this.#send(this.#core.next(platform.now()));
    const decision = this.#core.answered(platform.now(), reply, platform.random());
    if (reply.code !== "ok" && decision.kind === "again") {
      this.#lastFailure = reply.code === "aborted" ? "no server answered" : reply.message;
      if (reply.holdOffMs && !this.#toldOfHoldOff) {
        this.#toldOfHoldOff = true;
        this.session.log("warn", reply.message);
      }
      if (reply.held && reply.held.token !== this.#inTheWay) {
        this.#inTheWay = reply.held.token;
        this.session.log("info", `waiting: ${reply.message}`);
        this.claim.onWait?.(reply.held);
      }
    }
    return decision;
  }

  async #send(call: Call): Promise<Reply<LeaseInfo | undefined>> {
    const { pool, settings } = this.session;
    const { claim, cancel } = this;
    const limitMs = pool.answerLimitMs(this.#core.failures);
    switch (call.op) {
      case "acquire": {
        const { requestId, waitMs, waitedMs } = call;
        const waits = waitMs > 0;
        const request = { ...claimRequest(claim), holder: claim.holder ?? settings.holder, requestId };
        const line = waits && { wait: duration(waitMs), waited: duration(waitedMs), keepPlace: true };
        return pool.attempt(Acquire, { ...request, ...line }, { cancel, limitMs: waitMs + limitMs, waits });
      }
      case "renew":
        return pool.attempt(Renew, { name: call.grant.name, token: call.grant.token }, { cancel, limitMs });
      case "withdraw": {
        const reply = await pool.attempt(Release, { name: claim.name, requestId: call.requestId }, { cancel, limitMs });
        return reply.code === "ok" ? { code: "ok", value: undefined } : reply;
      }
    }
  }
}
