// What a caller asks for, and its checks.

import { isDate } from "node:util/types";

import type { LeaseInfo } from "./core/state.js";
import type { Terms } from "./core/terms.js";
import type { Millis } from "./core/units.js";
import { InvalidError } from "./errors.js";
import * as valid from "./validate.js";

/** Which lease is wanted, and on what terms. */
export interface Claim {
  /** 1 to 512 bytes, with no control characters and no `#`. */
  name: string;
  /** How long the lease outlives its last renewal: 100 ms to 30 days. */
  ttlMs: Millis;
  /** A label for people, never an identity. It is the client's unless set. */
  holder?: string | undefined;
  /** Up to 4 KiB of text that readers see, such as an address. */
  value?: string | undefined;
  /** Asks for the first free lease of `name#0` to `name#(slots-1)`. */
  slots?: number | undefined;
  /** Holds the name together with other shared claims, and never with an exclusive one. */
  shared?: boolean | undefined;
  /** A higher one goes ahead in line, and has a holder with a lower one asked to yield. 0 unless set. */
  priority?: number | undefined;
  /** Steps down when asked to: the lease's signal aborts with a `YieldError`. */
  yield?: boolean | undefined;
  /** After a success, the name is refused until this long after the tenure began. */
  cooldownMs?: Millis | undefined;
  /** Makes the tenure stand for one scheduled time, which succeeds at most once. */
  schedule?: string | Schedule | undefined;
  /** The time that the work needs in order to stop. 0.15 TTL unless set. */
  graceMs?: Millis | undefined;
  /** Bounds the wait, and not the work. With 0 the claim only tries. */
  maxWaitMs?: Millis | undefined;
  /** Ends the wait. Where the client runs the work, it aborts the lease's signal too. */
  signal?: AbortSignal | undefined;
  /** Hears of the lease in the way when the claim has to wait, and again when that is another. */
  onWait?: ((held: LeaseInfo) => void) | undefined;
}

export interface Schedule {
  /** Cron's five fields, six with seconds first, or `@daily` and the like. */
  expression: string;
  /** Such as `Europe/Paris`. UTC unless set. */
  timeZone?: string | undefined;
  /** How many more attempts a scheduled time gets after its first, on all hosts together. No bound unless set. */
  retries?: number | undefined;
  /** The scheduled time. Unless set, it is the latest that has come, or is about to, by the server's clock. */
  at?: Date | undefined;
}

const FIELDS: readonly (keyof Claim)[] = [
  "name", "ttlMs", "holder", "value", "slots", "shared", "priority", "yield",
  "cooldownMs", "schedule", "graceMs", "maxWaitMs", "signal", "onWait",
];
const SCHEDULE_FIELDS: readonly (keyof Schedule)[] = ["expression", "timeZone", "retries", "at"];
const MAX_INT32 = 2 ** 31 - 1;

const EXCLUSIONS: readonly (readonly [keyof Claim, keyof Claim])[] = [
  ["slots", "cooldownMs"], ["slots", "schedule"], ["schedule", "cooldownMs"],
  ["shared", "slots"], ["shared", "cooldownMs"], ["shared", "schedule"],
];

/** Returns a copy, so that the caller's later changes cannot reach a retry. @internal */
export function checkClaim(claim: Claim): Claim {
  valid.checkFields("a claim", claim, FIELDS);
  valid.checkName(claim.name);
  if (claim.name.includes("#")) {
    throw valid.invalid("name", claim.name, "# only marks a slot, so leave it out, and ask for slots if you want a semaphore");
  }
  valid.checkTtl(claim.ttlMs);
  valid.checkText("holder", claim.holder, 256);
  valid.checkText("value", claim.value, 4096);
  valid.checkInteger("slots", claim.slots, 1, 1024);
  valid.checkType("shared", claim.shared, "boolean");
  valid.checkType("yield", claim.yield, "boolean");
  valid.checkInteger("priority", claim.priority, -MAX_INT32 - 1, MAX_INT32);
  valid.checkRange("cooldownMs", claim.cooldownMs, 0, 400 * valid.DAY_MS, "give a number of milliseconds, up to 400 days");
  valid.checkRange("graceMs", claim.graceMs, 0, Infinity, "give a number of milliseconds that is not negative");
  valid.checkRange("maxWaitMs", claim.maxWaitMs, 0, Infinity, "give a number of milliseconds that is not negative");
  valid.checkSignal(claim.signal);
  valid.checkType("onWait", claim.onWait, "function");
  const schedule = claim.schedule === undefined ? undefined : checkSchedule(claim.schedule);
  for (const [one, other] of EXCLUSIONS) {
    if (claim[one] && claim[other]) {
      throw new InvalidError(`${one} and ${other} cannot be in one claim: leave one out`);
    }
  }
  return { ...claim, ttlMs: Math.round(claim.ttlMs), schedule };
}

/** Returns a claim that only tries. @internal */
export function checkTry(claim: Claim): Claim {
  const checked = checkClaim(claim);
  if (checked.maxWaitMs) {
    throw valid.invalid("maxWaitMs", checked.maxWaitMs, "a try never waits, so leave it out, or call hold or acquire");
  }
  return { ...checked, maxWaitMs: 0 };
}

function checkSchedule(given: string | Schedule): Schedule {
  const schedule = typeof given === "string" ? { expression: given } : given;
  valid.checkFields("a schedule", schedule, SCHEDULE_FIELDS);
  const { expression, timeZone, retries, at } = schedule;
  if (typeof expression !== "string" || expression.trim() === "") {
    throw valid.invalid("the schedule's expression", expression, 'give one such as "30 2 * * *" or "@daily"');
  }
  valid.checkType("timeZone", timeZone, "string");
  valid.checkInteger("retries", retries, 0, MAX_INT32);
  if (at !== undefined && !(isDate(at) && Number.isFinite(at.getTime()))) {
    throw valid.invalid("at", at, "give a valid Date");
  }
  return { expression, timeZone, retries, at: at && new Date(at) };
}

/** @internal */
export function checkTerms(terms: Terms): Terms {
  if (!terms.leaveTimeToRenew) {
    const { graceMs, guardBandMs, ttlMs } = terms;
    throw new InvalidError(
      `graceMs ${String(graceMs)} and guardBandMs ${String(guardBandMs)} leave no time to renew a ttlMs of ${String(ttlMs)}: ` +
        "together they may be 0.8 of it at most",
    );
  }
  return terms;
}
