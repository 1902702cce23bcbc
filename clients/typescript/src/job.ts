// Claims each time of a schedule in turn. The server knows the schedule, so the client parses none.

import { checkClaim, type Claim, type Schedule } from "./claim.js";
import type { Millis } from "./core/units.js";
import { InvalidError, messageOf, SettledError, YieldError } from "./errors.js";
import { campaign, run, type Work } from "./hold.js";
import type { Lease } from "./lease.js";
import { sleep } from "./platform.js";
import { read } from "./read.js";
import type { Session } from "./session.js";
import { checkObject, checkType } from "./validate.js";
import { Jobs } from "./wire.js";

/** Timers stand still while the machine is suspended, and an operator may reset a settled time. */
const MAX_PAUSE_MS: Millis = 60_000;
/** A server grants a time up to this long before it comes, for the sake of hosts whose cron is early. */
const MAX_EARLY_MS: Millis = 60_000;
/** How often to ask when a time has come by one node's clock, and not yet by the leader's. */
const EARLY_PAUSE_MS: Millis = 250;
const FIRST_RETRY_MS: Millis = 1000;

/** A claim that is made again for each scheduled time. */
export interface Job extends Omit<Claim, "schedule" | "maxWaitMs" | "cooldownMs" | "slots" | "shared"> {
  /** Without `retries`, each host makes one attempt at each time. */
  schedule: string | Omit<Schedule, "at">;
  /** Hears of each run that threw or was lost, in place of the logger. If it throws, the job ends. */
  onError?: ((error: unknown, lease: Lease) => void | Promise<void>) | undefined;
}

/** @internal */
export async function runJob(session: Session, job: Job, work: Work<unknown>): Promise<never> {
  const claim = checkJob(job);
  const { onError = (error): void => { session.log("warn", `a run of ${claim.name} failed: ${messageOf(error)}`); } } = job;
  for (let failures = 0; ; ) {
    const lease = await campaign(session, claim).catch(nextTime);
    if (lease instanceof Date) {
      failures = 0;
      await approach(session, claim, lease);
      continue;
    }
    const result = await run(session, lease, claim, async () => {
      await sleep(session.platform, Math.min(Number(lease.scheduledAt) - session.pool.serverDate, MAX_EARLY_MS), lease.stopped);
      lease.signal.throwIfAborted();
      return work(lease);
    });
    session.closing.throwIfCancelled();
    if (result.kind === "done") {
      failures = 0;
    } else if (!(result.error instanceof YieldError) && !(claim.signal?.aborted && result.error === claim.signal.reason)) {
      await onError(result.error, lease);
      await (claim.schedule.retries === undefined
        ? passTime(session, claim, lease)
        : pause(session, claim, Math.min(FIRST_RETRY_MS * 2 ** failures++, MAX_PAUSE_MS) * (1 - session.platform.random() / 4)));
    }
  }
}

/** Waits until a claim would stand for a later time than that of the run that failed. */
async function passTime(session: Session, claim: Claim, failed: Lease): Promise<void> {
  const failedAt = Number(failed.scheduledAt);
  for (let awaited: Date | undefined; ; ) {
    const { latestAt, nextAt } = await read(session, Jobs, { name: claim.name }, claim.signal, { patienceMs: Infinity, insists: true });
    if (!nextAt || (awaited && nextAt > awaited) || Number(latestAt) > failedAt) {
      return;
    }
    awaited = nextAt.getTime() > failedAt ? nextAt : undefined;
    await approach(session, claim, nextAt);
  }
}

/** Sleeps until a time, or part of the way. It never wakes where a claim would get that time early. */
function approach(session: Session, claim: Claim, at: Date): Promise<void> {
  const leftMs = at.getTime() - session.pool.serverDate;
  return pause(session, claim, leftMs > MAX_PAUSE_MS + 2 * MAX_EARLY_MS ? MAX_PAUSE_MS : leftMs > 0 ? leftMs + 1 : EARLY_PAUSE_MS);
}

function pause(session: Session, { signal }: Claim, ms: Millis): Promise<void> {
  return session.closing.or(signal, (cancel) => sleep(session.platform, ms, cancel));
}

function nextTime(error: unknown): Date {
  if (error instanceof SettledError && error.settled.nextAt) {
    return error.settled.nextAt;
  }
  throw error;
}

function checkJob(job: Job): Claim & { schedule: Schedule } {
  checkObject("a job", job);
  const { onError, ...rest } = job;
  checkType("onError", onError, "function");
  const claim = checkClaim(rest);
  if (typeof claim.schedule !== "object") {
    throw new InvalidError('a job needs a schedule, such as "30 2 * * *" or "@daily"');
  }
  if (claim.schedule.at !== undefined || claim.maxWaitMs !== undefined) {
    throw new InvalidError("a job takes neither at nor maxWaitMs: to claim one scheduled time, use hold");
  }
  return { ...claim, schedule: claim.schedule };
}
