// Reads and watches.

import type { LeaseInfo, NameStatus, WatchEvent } from "./core/state.js";
import type { Millis, Token } from "./core/units.js";
import { errorOf, InvalidError } from "./errors.js";
import type { CallOptions, Session } from "./session.js";
import { checkFields, checkName, checkSignal, checkText, checkToken, invalid } from "./validate.js";
import { Check, duration, Get, List, Poll, type Json, type Method } from "./wire.js";

/** Short, because only the end of a wait shows that a node has not frozen. */
const POLL_WAIT_MS: Millis = 3000;
const PAGE_SIZE = 1000;
const CONSISTENCIES = ["lease", "index", "stale"] as const;

export interface ReadOptions {
  /** `lease`: from the leader's memory. `index`: after it has asked a majority. `stale`: from any node's own copy. */
  consistency?: (typeof CONSISTENCIES)[number] | undefined;
  signal?: AbortSignal | undefined;
}

export interface ListOptions extends ReadOptions {
  prefix?: string | undefined;
  /** Only the names that sort after this text. */
  after?: string | undefined;
}

/** One name with its slots, or else all the names under a prefix. */
export type WatchOptions = ({ name: string; prefix?: undefined } | { prefix: string; name?: undefined }) & { signal?: AbortSignal | undefined };

/** @internal */
export async function get(session: Session, name: string, options: ReadOptions): Promise<NameStatus> {
  checkName(name);
  checkReadOptions(options);
  return read(session, Get, { name, consistency: options.consistency }, options.signal);
}

/** @internal */
export async function check(session: Session, name: string, token: Token, options: ReadOptions): Promise<LeaseInfo> {
  checkName(name);
  checkToken(token);
  checkReadOptions(options);
  return read(session, Check, { name, token, consistency: options.consistency }, options.signal);
}

/** @internal */
export async function* list(session: Session, options: ListOptions): AsyncGenerator<LeaseInfo, void, undefined> {
  checkReadOptions(options, "prefix", "after");
  const { prefix, after, consistency, signal } = options;
  checkText("prefix", prefix, 512);
  checkText("after", after, 1024);
  let pageToken = "";
  do {
    const page = await read(session, List, { prefix, after, consistency, pageSize: PAGE_SIZE, pageToken }, signal);
    yield* page.leases;
    pageToken = page.nextPageToken;
  } while (pageToken !== "");
}

/** @internal */
export async function* watch(session: Session, options: WatchOptions): AsyncGenerator<WatchEvent, never, undefined> {
  checkFields("a watch's options", options, ["name", "prefix", "signal"]);
  const { name, prefix, signal } = options;
  checkSignal(signal);
  checkText("prefix", prefix, 512);
  if ((name === undefined) === (prefix === undefined)) {
    throw new InvalidError('give a watch either a name or a prefix, which is "" for all names');
  }
  if (name !== undefined) {
    checkName(name);
  }
  const request = { name, prefix, wait: duration(POLL_WAIT_MS) };
  let reply = await read(session, Poll, request, signal);
  for (;;) {
    for (const event of reply.events) {
      signal?.throwIfAborted();
      yield event;
    }
    reply = await read(session, Poll, { ...request, cursor: reply.cursor }, signal, { waitMs: POLL_WAIT_MS, patienceMs: Infinity, insists: true });
  }
}

/** @internal */
export async function read<T>(
  session: Session,
  method: Method<T>,
  request: Json,
  signal: AbortSignal | undefined,
  options: Omit<CallOptions, "cancel"> = { lane: session.lanes.others },
): Promise<T> {
  const { reply } = await session.closing.or(signal, (cancel) => session.call(method, request, { ...options, cancel }));
  if (reply.code !== "ok") {
    throw errorOf(reply);
  }
  return reply.value;
}

function checkReadOptions(options: ReadOptions, ...more: string[]): void {
  checkFields("a read's options", options, [...more, "consistency", "signal"]);
  checkSignal(options.signal);
  if (options.consistency !== undefined && !CONSISTENCIES.includes(options.consistency)) {
    throw invalid("consistency", options.consistency, `give one of ${CONSISTENCIES.join(", ")}`);
  }
}
