import { acquire } from "./acquire.js";
import { checkClaim, checkTry, type Claim } from "./claim.js";
import type { LeaseInfo, NameStatus, WatchEvent } from "./core/state.js";
import type { Token } from "./core/units.js";
import { hold, lead, type Work } from "./hold.js";
import { runJob, type Job } from "./job.js";
import type { Lease } from "./lease.js";
import { nodePlatform } from "./node-platform.js";
import { readOptions, type ClientOptions } from "./options.js";
import type { Platform } from "./platform.js";
import { check, get, list, watch, type ListOptions, type ReadOptions, type WatchOptions } from "./read.js";
import { Session } from "./session.js";
import { checkWork } from "./validate.js";

/**
 * Talks to one cluster. One is enough for a process, and renews all of its leases from one timer.
 * It keeps the process alive only while it holds a lease or has a call under way.
 */
export class Client {
  readonly #session: Session;
  #closed: Promise<void> | undefined;

  /** It makes no connection yet. A wrong setting throws an `InvalidError`. */
  constructor(options?: ClientOptions);
  /** @internal */
  // eslint-disable-next-line @typescript-eslint/unified-signatures -- Only the first is published.
  constructor(options: ClientOptions, platform: Platform);
  constructor(options: ClientOptions = {}, platform: Platform = nodePlatform) {
    this.#session = new Session(readOptions(options), platform);
  }

  /**
   * Waits in line for a lease, calls the work, and releases when that has ended. It gives the
   * work's result, or rejects with a `LostError` if the lease was lost meanwhile.
   */
  async hold<T>(claim: Claim, work: Work<T>): Promise<T> {
    checkWork(work);
    return hold(this.#session, checkClaim(claim), work);
  }

  /** Is like `hold`, but rejects with a `HeldError` rather than wait. */
  async tryHold<T>(claim: Omit<Claim, "maxWaitMs">, work: Work<T>): Promise<T> {
    return this.hold(checkTry(claim), work);
  }

  /** Is like `hold`, but calls the work again, under a new token, after each loss or yield. It waits out outages and cooldowns. */
  async lead<T>(claim: Claim, work: Work<T>): Promise<T> {
    checkWork(work);
    return lead(this.#session, checkClaim(claim), work);
  }

  /**
   * Calls the work for each scheduled time that no host has done, starting with the latest that
   * has come. A run that throws has failed. It goes on until the job's signal aborts.
   */
  async runJob(job: Job, work: Work<unknown>): Promise<never> {
    checkWork(work);
    return runJob(this.#session, job, work);
  }

  /** Waits in line for a lease, which renews itself until you release it. The claim's signal bounds only the wait. */
  async acquire(claim: Claim): Promise<Lease> {
    return acquire(this.#session, checkClaim(claim));
  }

  /** Is like `acquire`, but rejects with a `HeldError` rather than wait. */
  async tryAcquire(claim: Omit<Claim, "maxWaitMs">): Promise<Lease> {
    return this.acquire(checkTry(claim));
  }

  /** Tells who holds a name, and who waits for it. */
  get(name: string, options: ReadOptions = {}): Promise<NameStatus> {
    return get(this.#session, name, options);
  }

  /** Rejects with a `LostError` unless the token is current. That can change at once, so it is no substitute for a fence. */
  check(name: string, token: Token, options: ReadOptions = {}): Promise<LeaseInfo> {
    return check(this.#session, name, token, options);
  }

  /** Yields the held leases, in order of name. */
  list(options: ListOptions = {}): AsyncGenerator<LeaseInfo, void, undefined> {
    return list(this.#session, options);
  }

  /** Yields the present state, `synced`, and then each change. Once it has begun, it outlasts any outage. */
  watch(options: WatchOptions): AsyncGenerator<WatchEvent, never, undefined> {
    return watch(this.#session, options);
  }

  /**
   * Ends all calls with a `ClosedError`, and loses the leases that are still held. It waits up to a
   * second for their work to stop and for releases. A lease whose work goes on is left to expire.
   */
  close(): Promise<void> {
    return (this.#closed ??= this.#session.close());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
