// The life of a granted lease, up to its loss or its release.

import { Cancel } from "./cancel.js";
import type { Claim } from "./claim.js";
import type { Refusal, Renewal, Reply } from "./core/reply.js";
import type { LeaseInfo, Revocation } from "./core/state.js";
import { Tenure, type Attempt } from "./core/tenure.js";
import type { Terms } from "./core/terms.js";
import type { Instant, Millis, Token } from "./core/units.js";
import { LostError, YieldError, type LossReason } from "./errors.js";
import type { Change, Lease, Outcome } from "./lease.js";
import { release, releaseLater, type Ending, type Tenancy } from "./release.js";
import type { Renewable } from "./renewer.js";
import type { Session } from "./session.js";
import { Updater } from "./update.js";
import { checkFields, checkText, checkType } from "./validate.js";

export interface Grant {
  readonly claim: Claim;
  readonly terms: Terms;
  readonly info: LeaseInfo;
  readonly sent: Instant;
  /** The claim's request id, if a copy of it may still be on its way. */
  readonly strayId: string | undefined;
}

export class HeldLease implements Lease, Renewable {
  readonly name: string;
  readonly token: Token;
  readonly fenceToken: Token;
  readonly holder: string;
  readonly scheduledAt: Date | undefined;

  readonly #session: Session;
  readonly #claim: Claim;
  readonly #tenure: Tenure;
  readonly #tenancy: Tenancy;
  /** Its reason is a LostError, after a release too. */
  readonly #ended = new Cancel();
  /** Why the work has been told to stop. */
  readonly #stopped = new Cancel();
  #abandoned = false;
  #lastFailure: string | undefined;
  #released: Promise<void> | undefined;
  // Most of 10,000 leases never need these.
  #signal: AbortSignal | undefined;
  #yielding: AbortController | undefined;
  #updater: Updater | undefined;

  constructor(session: Session, { claim, terms, info, sent, strayId }: Grant) {
    ({ name: this.name, token: this.token, fenceToken: this.fenceToken, holder: this.holder, scheduledAt: this.scheduledAt } = info);
    this.#session = session;
    this.#claim = claim;
    this.#tenure = new Tenure(terms.withTtl(info.ttlMs), { sent }, session.platform.random());
    this.#tenancy = { name: this.name, token: this.token, claim, strayId, granted: session.platform.now() };
    session.renewer.schedule(this);
    session.log("debug", `acquired ${this.name} with token ${String(this.token)}`);
  }

  get tenure(): Tenure {
    return this.#tenure;
  }

  get held(): boolean {
    return this.observe(this.#session.platform.now());
  }

  throwIfLost(): void {
    if (!this.held) {
      this.#ended.throwIfCancelled();
    }
  }

  get remainingMs(): Millis {
    const now = this.#session.platform.now();
    this.observe(now);
    return this.#released ? 0 : this.#tenure.remainingMs(now);
  }

  get signal(): AbortSignal {
    // The claim's signal may be an outer lease's, which also looks only when it is asked.
    const observe = (): boolean => this.held && !this.#claim.signal?.aborted;
    observe();
    return (this.#signal ??= watchfulSignal(this.#stopped, observe));
  }

  /** Why the work has been told to stop, if it has. */
  get stopped(): Cancel {
    return this.#stopped;
  }

  get yieldRequested(): boolean {
    return this.#tenure.yieldRequested;
  }

  get yieldSignal(): AbortSignal {
    const { signal } = (this.#yielding ??= new AbortController());
    this.#announceYield();
    return signal;
  }

  observe(now: Instant): boolean {
    if (!this.#tenure.isHeld(now) && !this.#ended.cancelled) {
      const why = this.#lastFailure ?? "this process was paused, or its event loop was blocked";
      this.#lose("unrenewed", `no renewal succeeded in time (${why})`);
    }
    return !this.#ended.cancelled;
  }

  answered(now: Instant, attempt: Attempt, reply: Reply<Renewal> | "overdue"): void {
    if (!this.observe(now)) {
      return;
    }
    const random = this.#session.platform.random();
    if (reply === "overdue") {
      this.#lastFailure ??= "no server answered";
      this.#tenure.failed(now, attempt, reply, random);
    } else if (reply.code === "ok") {
      this.#lastFailure = undefined;
      this.#tenure.renewed(now, attempt, reply.value.ttlMs ?? this.#claim.ttlMs, reply.value.yieldRequested, random);
    } else if (reply.code === "failed_precondition") {
      this.#refused(now, reply);
      return;
    } else {
      this.#lastFailure = reply.message;
      this.#tenure.failed(now, attempt, reply.code, random);
    }
    this.#session.renewer.schedule(this);
    this.#announceYield();
  }

  async update(change: Change): Promise<void> {
    this.throwIfLost();
    const { platform, renewer } = this.#session;
    this.#updater ??= new Updater(this.#session, this, this.#ended);
    const { reply, sent } = await this.#updater.update(change, this.#tenure.terms);
    const now = platform.now();
    if (this.observe(now) && reply.code === "ok") {
      this.#tenure.updated(now, { sent }, reply.value.ttlMs, platform.random());
      renewer.schedule(this);
    } else if (reply.code !== "ok") {
      this.#refused(now, reply);
    }
    this.#ended.throwIfCancelled();
  }

  async release(outcome: Outcome = {}): Promise<void> {
    checkFields("an outcome", outcome, ["failed", "note"]);
    checkType("failed", outcome.failed, "boolean");
    checkText("note", outcome.note, 256);
    const saysHow = outcome.failed !== undefined || this.successMatters;
    await this.end({ note: outcome.note, outcome: saysHow ? (outcome.failed ? "failed" : "succeeded") : undefined });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await (this.#released?.catch(() => undefined) ?? this.end({}));
  }

  /** Whether a success keeps others from running the work again. */
  get successMatters(): boolean {
    return Boolean(this.#claim.cooldownMs ?? 0) || this.#claim.schedule !== undefined;
  }

  end(ending: Ending): Promise<void> {
    if (this.#released) {
      return this.#released;
    }
    const held = this.held;
    // It is set before any listener runs, since one may release too.
    const released = (this.#released ??= Promise.resolve().then(() => (held ? release(this.#session, this.#tenancy, ending) : this.#letGo(ending))));
    this.#end(new LostError(`${this.name} has been released`, "released"));
    return this.#session.track(released);
  }

  abandon(): void {
    this.#abandoned = true;
    this.#lose("abandoned", "it was abandoned");
  }

  clientClosed(): void {
    this.#lose("closed", "its client was closed");
  }

  /** Releases a lost lease, which frees a revoked one before its deadline. */
  #letGo({ note, outcome }: Ending): never {
    if (!this.#abandoned) {
      // Work that was told to stop may have been cut short.
      const request = { name: this.name, token: this.token, requestId: this.#tenancy.strayId, note };
      releaseLater(this.#session, { ...request, outcome: outcome === "failed" ? outcome : undefined }, this.#claim.ttlMs);
    }
    throw this.#ended.reason;
  }

  #refused(now: Instant, { revocation }: Refusal): void {
    this.#tenure.refused(now);
    if (revocation) {
      const [by, reason] = [JSON.stringify(revocation.by), JSON.stringify(revocation.reason)];
      this.#lose("revoked", `it was revoked${revocation.by ? ` by ${by}` : ""}: ${reason}`, revocation);
    } else {
      this.#lose("ended", "it expired, or another ended it");
    }
  }

  #lose(reason: LossReason, why: string, revocation?: Revocation): void {
    if (!this.#ended.cancelled) {
      const error = new LostError(`lost the lease on ${this.name}: ${why}`, reason, revocation);
      this.#end(error);
      this.#session.log(reason === "abandoned" || reason === "closed" ? "debug" : "warn", error.message);
    }
  }

  #end(error: LostError): void {
    this.#tenure.stop();
    this.#session.renewer.remove(this);
    this.#ended.cancel(error);
    this.#stopped.cancel(error);
  }

  #announceYield(): void {
    if (this.yieldRequested) {
      const error = new YieldError(`a claim of higher priority is waiting for ${this.name}`);
      this.#yielding?.abort(error);
      if (this.#claim.yield) {
        this.#stopped.cancel(error);
      }
    } else if (this.#yielding?.signal.aborted) {
      this.#yielding = undefined;
    }
  }
}

/** A signal that looks before it answers. No timer can run while the event loop is blocked. */
function watchfulSignal(cancel: Cancel, observe: () => unknown): AbortSignal {
  const controller = new AbortController();
  const { signal } = controller;
  cancel.listen((reason) => { controller.abort(reason); });
  for (const property of ["aborted", "reason", "throwIfAborted"] as const) {
    Object.defineProperty(signal, property, {
      configurable: true,
      get(): unknown {
        observe();
        return Reflect.get(AbortSignal.prototype, property, signal);
      },
    });
  }
  return signal;
}
