// The JSON of the calls. A reply that is not what a node would send makes its parser throw.

import type { Claim } from "./claim.js";
import type { ReleaseReply } from "./core/release.js";
import { STATUS_OF_CODE, type Code, type Refusal, type Renewal, type Reply } from "./core/reply.js";
import type { Cooldown, LeaseInfo, NameStatus, Revocation, Settled, Waiter, WatchEvent } from "./core/state.js";
import type { Millis, Token } from "./core/units.js";

export type Json = Readonly<Record<string, unknown>>;

/** A call, and how to read its reply. */
export interface Method<T> {
  readonly name: string;
  parse(reply: Json): T;
  /** Whether the node could serve only a part of the call. */
  fellShort?(value: T): boolean;
}

export const Acquire: Method<LeaseInfo> = { name: "Acquire", parse: (reply) => leaseOf(object(reply.lease)) };
export const Update: Method<LeaseInfo> = { ...Acquire, name: "Update" };
export const Check: Method<LeaseInfo> = { ...Acquire, name: "Check" };
export const Renew: Method<LeaseInfo> = { ...Acquire, name: "Renew" };

/** Its reply has an outcome for each of these leases, in order. */
export function renewMany(leases: readonly { name: string; token: Token }[]): Method<Reply<Renewal>[]> {
  return {
    name: "RenewMany",
    parse(reply) {
      const outcomes = list(reply.outcomes, object);
      if (!leases.every(({ name, token }, i) => outcomes[i]?.name === name && integer(outcomes[i].token) === token)) {
        throw new TypeError("the outcomes are not for the leases that were sent");
      }
      return outcomes.map(outcomeOf);
    },
    fellShort: (outcomes) => outcomes.some((outcome) => outcome.code === "unavailable"),
  };
}

export const Release: Method<ReleaseReply> = {
  name: "Release",
  parse: (reply) => ({ released: reply.released === true, recorded: reply.recorded === true || Boolean(reply.cooldown) }),
};

export const Get: Method<NameStatus> = {
  name: "Get",
  parse: (reply) => ({
    lease: optional(reply.lease, leaseOf),
    readers: list(reply.readers, leaseOf),
    slots: list(reply.slots, leaseOf),
    waiters: list(reply.waiters, waiterOf),
    cooldown: optional(reply.cooldown, cooldownOf),
    stale: reply.stale === true,
  }),
};

export const List: Method<{ leases: LeaseInfo[]; nextPageToken: string }> = {
  name: "List",
  parse: (reply) => ({ leases: list(reply.leases, leaseOf), nextPageToken: text(reply.nextPageToken) }),
};

export const Poll: Method<{ events: WatchEvent[]; cursor: string }> = {
  name: "Poll",
  parse: (reply) => ({ events: list(reply.events, eventOf).filter((event) => event !== undefined), cursor: text(reply.cursor) }),
};

/** Of the one job that is asked for by name: its latest time that was run or missed, and the first that is to come. */
export const Jobs: Method<{ latestAt: Date | undefined; nextAt: Date | undefined }> = {
  name: "Jobs",
  parse(reply) {
    const [job] = list(reply.jobs, object);
    return { latestAt: date(list(job?.recent, object).at(-1)?.scheduledAt), nextAt: date(job?.nextAt) };
  },
};

/** Zero is left out. */
export function duration(ms: Millis | undefined): string | undefined {
  return ms ? `${(Math.ceil(ms) / 1000).toFixed(3)}s` : undefined;
}

/** Leaves out whatever is not asked for, since a node refuses a field that it does not know. */
export function claimRequest(claim: Claim): Json {
  const { name, value, slots, schedule } = claim;
  const request = { name, ttl: duration(claim.ttlMs), value, slots, schedule };
  return { ...request, ...(claim.shared ? { shared: true } : {}), ...(claim.priority ? { priority: claim.priority } : {}) };
}

/** Reads an error. It is undefined for one that is not a node's, such as a proxy's page. */
export function refusalOf(status: number, body: string): Refusal | undefined {
  try {
    const error = object(JSON.parse(body));
    const code = codeOf(error.code);
    if (code !== error.code || STATUS_OF_CODE[code] !== status) {
      return undefined;
    }
    // A node gives each detail as JSON, in `debug`, besides protobuf.
    const detail = object(list(error.details, object).find((each) => each.type === "tenure.v1.Refusal")?.debug ?? {});
    return {
      code,
      message: text(error.message),
      held: optional(detail.held, leaseOf),
      cooldown: optional(detail.cooldown, cooldownOf),
      settled: optional(detail.settled, settledOf),
      revocation: optional(detail.revocation, revocationOf),
      holdOffMs: millis(detail.holdOff),
    };
  } catch {
    return undefined;
  }
}

function codeOf(code: unknown): Code {
  return typeof code === "string" && Object.hasOwn(STATUS_OF_CODE, code) ? (code as Code) : "unavailable";
}

function outcomeOf(json: Json): Reply<Renewal> {
  return json.renewed === true
    ? { code: "ok", value: { ttlMs: millis(json.ttl), yieldRequested: json.yieldRequested === true } }
    : { code: codeOf(json.code), message: text(json.message), revocation: optional(json.revocation, revocationOf) };
}

function leaseOf(json: Json): LeaseInfo {
  const token = integer(json.token);
  if (token < 1) {
    throw new TypeError("a lease has no token");
  }
  return {
    name: text(json.name),
    token,
    fenceToken: integer(json.fenceToken) || token,
    holder: text(json.holder),
    value: text(json.value),
    ttlMs: millis(json.ttl) ?? 0,
    remainingMs: millis(json.remaining) ?? 0,
    acquiredAt: date(json.acquiredAt) ?? new Date(0),
    shared: json.shared === true,
    priority: integer(json.priority),
    revision: integer(json.revision),
    revoked: json.revoked === true,
    revocation: optional(json.revocation, revocationOf),
    scheduledAt: date(json.scheduledAt),
  };
}

function revocationOf(json: Json): Revocation {
  return { by: text(json.by), reason: text(json.reason) };
}

function waiterOf(json: Json): Waiter {
  return { holder: text(json.holder), waitedMs: millis(json.waited) ?? 0, shared: json.shared === true, priority: integer(json.priority) };
}

function cooldownOf(json: Json): Cooldown {
  return { until: date(json.until) ?? new Date(0), holder: text(json.holder), token: integer(json.token) };
}

function settledOf(json: Json): Settled {
  return {
    why: text(json.why) as Settled["why"],
    scheduledAt: date(json.scheduledAt) ?? new Date(0),
    nextAt: date(json.nextAt),
    holder: text(json.holder),
    token: integer(json.token),
  };
}

function eventOf(json: Json): WatchEvent | undefined {
  const { kind } = json;
  const name = text(json.name);
  switch (kind) {
    case "synced":
    case "reset":
      return { kind };
    case "present":
      return { kind, name, lease: optional(json.lease, leaseOf) };
    case "acquired":
    case "updated":
    case "revoked":
      return { kind, name, lease: leaseOf(object(json.lease)) };
    case "vacant":
    case "left":
      return { kind, name, lease: optional(json.lease, leaseOf), end: text(json.end) };
    default:
      return undefined; // It is a newer server's.
  }
}

export function object(value: unknown): Json {
  if (typeof value !== "object" || value === null) {
    throw new TypeError("an object is missing");
  }
  return value as Json;
}

function optional<T>(value: unknown, parse: (json: Json) => T): T | undefined {
  return value === undefined || value === null ? undefined : parse(object(value));
}

function list<T>(value: unknown, parse: (json: Json) => T): T[] {
  return Array.isArray(value) ? value.map((item) => parse(object(item))) : [];
}

function text(value: unknown): string {
  return typeof value === "string" ? value : "";
}

function integer(value: unknown): number {
  const number = Number(value ?? 0);
  if (!Number.isSafeInteger(number)) {
    throw new TypeError("a number is not whole");
  }
  return number;
}

function millis(value: unknown): Millis | undefined {
  if (value === undefined || value === null) {
    return undefined;
  }
  if (!/^-?\d+(\.\d+)?s$/.test(text(value))) {
    throw new TypeError("a duration is not in seconds");
  }
  return Number(text(value).replace("s", "e3"));
}

function date(value: unknown): Date | undefined {
  return typeof value === "string" ? new Date(value) : undefined;
}
