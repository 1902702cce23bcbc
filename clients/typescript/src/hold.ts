// Runs work under a lease: once, or again after each loss.

import { acquire } from "./acquire.js";
import { follow } from "./cancel.js";
import type { Claim } from "./claim.js";
import type { Millis } from "./core/units.js";
import { ClosedError, CooldownError, hasProperty, LostError, messageOf, UnavailableError, YieldError } from "./errors.js";
import type { HeldLease } from "./held-lease.js";
import type { Lease } from "./lease.js";
import { sleep } from "./platform.js";
import type { Ending } from "./release.js";
import type { Session } from "./session.js";

const OUTAGE_PAUSE_MS: Millis = 250;
/** A cooldown may be reset, and its end is by another's clock. */
const COOLDOWN_POLL_MS: Millis = 1000;

/** It must stop when the lease's signal aborts. */
export type Work<T> = (lease: Lease) => T | PromiseLike<T>;

/** How a run ended. One that was `cut` was lost, or stepped down. @internal */
export type Result<T> = { readonly kind: "done"; readonly value: T } | { readonly kind: "failed" | "cut"; readonly error: unknown };

/** @internal */
export async function hold<T>(session: Session, claim: Claim, work: Work<T>): Promise<T> {
  return unwrap(await run(session, await acquire(session, claim), claim, work));
}

/** @internal */
export async function lead<T>(session: Session, claim: Claim, work: Work<T>): Promise<T> {
  for (;;) {
    const result = await run(session, await campaign(session, claim), claim, work);
    if (result.kind !== "cut") {
      return unwrap(result);
    }
    if (hasProperty(result.error, "cause")) {
      session.log("warn", `the work under ${claim.name} failed as it stopped: ${messageOf(result.error.cause)}`);
    }
  }
}

/** Acquires a lease, through outages and cooldowns. @internal */
export async function campaign(session: Session, claim: Claim): Promise<HeldLease> {
  const { platform } = session;
  const giveUp = platform.now() + (claim.maxWaitMs ?? Infinity);
  let warned = false;
  for (let { maxWaitMs } = claim; ; maxWaitMs &&= Math.max(giveUp - platform.now(), 1)) {
    try {
      return await acquire(session, { ...claim, maxWaitMs });
    } catch (error) {
      const passes = error instanceof CooldownError || (error instanceof UnavailableError && !(error instanceof ClosedError));
      const pauseMs = Math.min(error instanceof CooldownError ? COOLDOWN_POLL_MS : OUTAGE_PAUSE_MS, giveUp - platform.now());
      if (!passes || pauseMs <= 0) {
        throw error;
      }
      if (error instanceof UnavailableError && !warned) {
        warned = true; // A standby with a mistyped endpoint would otherwise only look alive.
        session.log("warn", `still trying for ${claim.name}: ${error.message}`);
      }
      await session.closing.or(claim.signal, (cancel) => sleep(platform, pauseMs, cancel));
    }
  }
}

/** Calls the work, and releases the lease when that has ended. @internal */
export function run<T>(session: Session, lease: HeldLease, claim: Claim, work: Work<T>): Promise<Result<T>> {
  return session.track(runAndRelease(session, lease, claim, work));
}

async function runAndRelease<T>(session: Session, lease: HeldLease, { signal }: Claim, work: Work<T>): Promise<Result<T>> {
  const unlink = signal && follow(signal, (reason) => { lease.stopped.cancel(reason); });
  let result: Result<T>;
  try {
    lease.throwIfLost();
    lease.stopped.throwIfCancelled();
    result = { kind: "done", value: await work(lease) };
  } catch (error) {
    result = { kind: "failed", error };
  }
  unlink?.();

  // Work that was told to stop may return half done, or throw only to say that it has stopped.
  const { cancelled: told, reason } = lease.stopped;
  const fault = result.kind === "failed" && !(told && onlyStopped(result.error, reason)) ? { cause: result.error } : undefined;
  let ending: Ending = { outcome: result.kind === "done" ? "succeeded" : "failed" };
  if (reason instanceof YieldError && !signal?.aborted) {
    ending = { outcome: fault && "failed", note: "yielded" };
    result = { kind: "cut", error: fault ? new YieldError(reason.message, fault) : reason };
  } else if (reason instanceof LostError && reason !== signal?.reason && !fault) {
    ending = {}; // It is this lease that has ended, and not an outer one.
  } else if (signal?.aborted && !fault && (result.kind === "failed" || lease.successMatters)) {
    ending = { outcome: "failed" };
    result = { kind: "failed", error: signal.reason };
  }

  try {
    await lease.end(ending);
  } catch (error) {
    if (error instanceof LostError) {
      return { kind: "cut", error: fault ? new LostError(error.message, error.reason, error.revocation, fault) : error };
    }
    if (result.kind === "done" && lease.successMatters) {
      return { kind: "failed", error };
    }
    session.log("warn", `${messageOf(error)}; it is free when it expires`);
  }
  return result;
}

/** Node's own functions wrap a signal's reason in an AbortError. */
function onlyStopped(error: unknown, reason: unknown): boolean {
  return error === reason || error instanceof LostError || (hasProperty(error, "name") && error.name === "AbortError");
}

function unwrap<T>(result: Result<T>): T {
  if (result.kind !== "done") {
    throw result.error;
  }
  return result.value;
}
