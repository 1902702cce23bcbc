// What the parts of one client share, and the calls that they retry.

import { Cancel } from "./cancel.js";
import { failingSince, limitPauseMs, PATIENCE_MS, pauseMs } from "./core/backoff.js";
import type { Reply } from "./core/reply.js";
import type { Instant, Millis } from "./core/units.js";
import { ClosedError } from "./errors.js";
import { Limiter } from "./limiter.js";
import type { Log } from "./log.js";
import type { Settings } from "./options.js";
import { sleep, type Platform } from "./platform.js";
import { Pool } from "./pool.js";
import { Renewer } from "./renewer.js";
import type { Json, Method } from "./wire.js";

/** Each call that is out takes a connection, so a burst must not take them all. */
const CALLS_PER_LANE = 64;
const CLOSE_LIMIT_MS: Millis = 1000;

export interface CallOptions {
  readonly cancel: Cancel;
  /** Without one it leaves at once. */
  readonly lane?: Limiter;
  /** How long the node may hold it. */
  readonly waitMs?: Millis;
  readonly patienceMs?: Millis;
  /** It goes on trying when a server is at a limit. */
  readonly insists?: boolean;
}

export interface CallResult<T> {
  readonly reply: Reply<T>;
  /** When the last attempt left. */
  readonly sent: Instant;
  /** An earlier attempt may have taken effect. */
  readonly repeated: boolean;
}

export class Session {
  /** Cancelled when closing begins. It ends all but releases. */
  readonly closing = new Cancel();
  readonly closed = new Cancel();
  /** Kinds of call do not wait for each other. Renewals, and claims that are in line, wait for nothing. */
  readonly lanes = { claims: new Limiter(CALLS_PER_LANE), releases: new Limiter(CALLS_PER_LANE), others: new Limiter(CALLS_PER_LANE) };
  readonly log: Log;
  readonly pool: Pool;
  readonly renewer: Renewer;
  readonly #unfinished = new Set<Promise<unknown>>();

  constructor(
    readonly settings: Settings,
    readonly platform: Platform,
  ) {
    this.log = settings.log;
    this.pool = new Pool(settings, platform, this.closed);
    this.renewer = new Renewer(this.pool, platform);
  }

  /** Tries until a node answers, or patience runs out. */
  async call<T>(method: Method<T>, request: Json, options: CallOptions): Promise<CallResult<T>> {
    const { cancel, lane, waitMs = 0, patienceMs = PATIENCE_MS, insists = false } = options;
    const { platform, pool } = this;
    let [giveUp, repeated] = [Infinity, false];
    for (let failures = 0; ; failures++) {
      const attempt = async (): Promise<CallResult<T>> => {
        const [sent, limitMs] = [platform.now(), waitMs + pool.answerLimitMs(failures)];
        return { sent, repeated, reply: await pool.attempt(method, request, { cancel, limitMs, waits: waitMs > 0 }) };
      };
      const result = await (lane ? lane.run(cancel, attempt) : attempt());
      const { reply } = result;
      const atLimit = insists && reply.code === "resource_exhausted";
      giveUp = Math.min(giveUp, failingSince(result.sent, platform.now()) + patienceMs);
      if (!(atLimit || reply.code === "unavailable") || platform.now() >= giveUp) {
        return result;
      }
      repeated ||= reply.code === "unavailable" && !reply.unsent;
      await sleep(platform, atLimit ? limitPauseMs(platform.random()) : pauseMs(failures + 1, platform.random()), cancel);
    }
  }

  /** Has `close` wait a moment for something that will end in a release. Its failure is not reported here. */
  track<T>(promise: Promise<T>): Promise<T> {
    const forget = (): boolean => this.#unfinished.delete(promise);
    this.#unfinished.add(promise);
    promise.then(forget, forget);
    return promise;
  }

  async close(): Promise<void> {
    const error = new ClosedError("the client has been closed");
    const stopTimer = this.platform.setTimer(CLOSE_LIMIT_MS, () => { this.closed.cancel(error); });
    this.closing.cancel(error);
    this.renewer.stop();
    while (this.#unfinished.size > 0 && !this.closed.cancelled) {
      await this.closed.race(Promise.allSettled(this.#unfinished)).catch(() => undefined);
    }
    stopTimer();
    this.closed.cancel(error);
    this.pool.closeIdle();
  }
}
