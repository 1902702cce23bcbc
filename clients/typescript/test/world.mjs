// Runs whole clients in virtual time, against a small model of a cluster.

import { setImmediate as settle } from "node:timers/promises";

import { Client } from "tenure-lease";

const STATUS = { aborted: 409, already_exists: 409, failed_precondition: 400, invalid_argument: 400, resource_exhausted: 429, unimplemented: 501, unavailable: 503 };
const millis = (duration) => parseFloat(duration ?? "0") * 1000;

export function refusal(code, debug = {}, message = code) {
  return { status: STATUS[code], json: { code, message, details: [{ type: "tenure.v1.Refusal", debug }] } };
}

export class World {
  now = 0;
  /** Every call that a client has sent. */
  calls = [];
  logs = [];
  leases = new Map();
  timers = new Set();
  /** Decides a call's fate: any of outMs and backMs (Infinity loses it), fault, answer and headers. */
  network = () => undefined;
  /** The scheduled time that a grant stands for. */
  due = () => undefined;
  #events = new Set();
  #withdrawn = new Set();
  #tokens = 0;
  #ids = 0;
  #seed;

  constructor(seed = 1) {
    this.#seed = (seed * 48271 * 48271) % 2147483647;
  }

  random = () => (this.#seed = (this.#seed * 48271) % 2147483647) / 2147483647;

  /** `rate` is how fast its clock runs. */
  client({ rate = 1, ...options } = {}) {
    const log = (level) => (message) => this.logs.push(`${level} ${message}`);
    const logger = { debug: () => undefined, info: log("info"), warn: log("warn") };
    return new Client({ endpoints: "n1,n2,n3", env: {}, logger, ...options }, {
      now: () => this.now * rate,
      date: () => this.now,
      random: this.random,
      requestId: () => `id${++this.#ids}`,
      lookUp: async (host) => [host],
      setTimer: (ms, fire) => this.#at(this.timers, Math.max(ms, 0.01) / rate, fire),
      link: (_, node) => ({ send: (request, done) => this.#send(node, request, done), closeIdle: () => undefined }),
    });
  }

  sleep(ms) {
    return new Promise((resolve) => this.#at(this.#events, ms, resolve));
  }

  async run(ms) {
    const end = this.now + ms;
    for (;;) {
      await settle();
      const next = [...this.#events, ...this.timers].reduce((a, b) => (b.at < a.at ? b : a), { at: Infinity });
      if (next.at > end) {
        this.now = end;
        return;
      }
      this.now = Math.max(this.now, next.at);
      next.fire();
    }
  }

  /** Moves time on until a promise has settled. */
  async until(promise) {
    let settled = false;
    promise.catch(() => undefined).then(() => (settled = true));
    for (const giveUp = this.now + 120_000; !settled; await this.run(10)) {
      if (this.now > giveUp) {
        throw new Error("the promise is still pending");
      }
    }
    return promise;
  }

  sent(method) {
    return this.calls.filter((call) => call.method === method);
  }

  current(name) {
    const lease = this.leases.get(name);
    return lease && this.now < lease.until ? lease : undefined;
  }

  #at(queue, ms, fire) {
    const event = { at: this.now + ms, fire: () => queue.delete(event) && fire() };
    if (ms < Infinity) {
      queue.add(event);
    }
    return () => queue.delete(event);
  }

  #send(node, { path, body, headers }, done) {
    const call = { node, method: path.split("/").pop(), body: JSON.parse(body ?? "{}"), headers, at: this.now };
    const { outMs = 1, backMs = 1, ...fate } = this.network(call) ?? {};
    let wanted = true;
    this.calls.push(call);
    this.#at(this.#events, outMs, async () => {
      const { status = 200, json } = fate.fault ? {} : (fate.answer ?? (await this[call.method](call.body)));
      await this.sleep(backMs);
      if (wanted) {
        done(fate.fault ?? { status, headers: { "tenure-cluster": "c1", ...fate.headers }, body: JSON.stringify(json) });
      }
    });
    return () => (wanted = false);
  }

  readyz() {
    return { json: "ok" };
  }

  async Acquire({ name, ttl, requestId, wait }) {
    const inTheWay = () => this.current(name) && this.current(name).requestId !== requestId;
    if (inTheWay()) {
      await this.sleep(millis(wait));
    }
    if (this.#withdrawn.has(requestId)) {
      return refusal("failed_precondition");
    }
    if (inTheWay()) {
      return refusal("aborted", { held: this.current(name) });
    }
    if (!this.current(name)) {
      this.leases.set(name, { name, token: ++this.#tokens, ttl, requestId, until: 0, revision: 0, scheduledAt: this.due() });
    }
    return this.#renew(this.leases.get(name));
  }

  Renew({ name, token }) {
    return this.current(name)?.token === token ? this.#renew(this.current(name)) : refusal("failed_precondition");
  }

  RenewMany({ leases }) {
    const outcomes = leases.map((asked) => {
      const { lease, code } = this.Renew(asked).json;
      return { ...asked, renewed: Boolean(lease), code: code ?? "ok", ttl: lease?.revision ? lease.ttl : undefined, yieldRequested: lease?.yield };
    });
    return { json: { outcomes } };
  }

  Update({ name, token, ...change }) {
    const lease = this.current(name);
    if (lease?.token === token && change.revision < lease.revision) {
      return refusal("aborted", { held: lease });
    }
    return lease?.token === token ? this.#renew(Object.assign(lease, change)) : refusal("failed_precondition");
  }

  Release({ name, token, requestId }) {
    const lease = this.current(name);
    const released = Boolean(lease) && (token ? lease.token === token : lease.requestId === requestId);
    this.#withdrawn.add(requestId);
    return { json: { released: released && this.leases.delete(name) } };
  }

  #renew(lease) {
    lease.until = Math.max(lease.until, this.now + millis(lease.ttl));
    return { json: { lease: { ...lease } } };
  }
}

/** Work that lasts until it is told to stop. */
export function untilStopped(lease) {
  return new Promise((resolve) => lease.signal.addEventListener("abort", () => resolve()));
}
