// Makes one attempt at a call, at the best node, and learns from how it went.

import { Cancel } from "./cancel.js";
import { answerLimitMs } from "./core/backoff.js";
import { Nodes, type Fault, type Node } from "./core/nodes.js";
import type { Refusal, Reply } from "./core/reply.js";
import type { Instant, Millis } from "./core/units.js";
import { Discovery } from "./discovery.js";
import { messageOf } from "./errors.js";
import type { Log } from "./log.js";
import type { Settings } from "./options.js";
import { sleep, type HttpResponse, type Platform } from "./platform.js";
import { Transport } from "./transport.js";
import { object, refusalOf, type Json, type Method } from "./wire.js";

/** How often the files of credentials are read again while calls are made. */
const REREAD_MS: Millis = 1000;

export interface AttemptOptions {
  readonly cancel: Cancel;
  /** When it is given up for unanswered. */
  readonly limitMs: Millis;
  /** The node may hold it on purpose, so its time says nothing of the node's speed. */
  readonly waits?: boolean;
  /** When other calls move to another node, although this one's answer is still wanted. */
  readonly overdue?: { readonly afterMs: Millis; readonly notify: () => void };
}

export class Pool {
  readonly #platform: Platform;
  readonly #log: Log;
  readonly #nodes: Nodes;
  readonly #transport: Transport;
  readonly #discovery: Discovery;
  #usualMs: Millis = 0;
  #rereadAt: Instant;
  #outage = false;

  constructor({ endpoints, credentials, log }: Settings, platform: Platform, closed: Cancel) {
    this.#platform = platform;
    this.#log = log;
    this.#nodes = new Nodes(endpoints);
    this.#transport = new Transport(platform, credentials);
    this.#discovery = new Discovery(this.#nodes, this.#transport, closed);
    this.#rereadAt = platform.now() + REREAD_MS;
  }

  get hasCalled(): boolean {
    return this.#transport.identity.settled;
  }

  /** The servers' wall clock at their latest reply, or this host's if a proxy drops the header. */
  get serverDate(): Millis {
    return this.#transport.serverDate ?? this.#platform.date();
  }

  /** How long to wait for an answer, after that many attempts have had none. */
  answerLimitMs(failures: number): Millis {
    return answerLimitMs(this.#usualMs, failures);
  }

  /** It rejects only if it is cancelled. */
  async attempt<T>(method: Method<T>, request: Json, { cancel, limitMs, waits, overdue }: AttemptOptions): Promise<Reply<T>> {
    const { identity, credentials } = this.#transport;
    if (this.#platform.now() >= this.#rereadAt) {
      this.#rereadAt = this.#platform.now() + REREAD_MS;
      void credentials.refresh(); // A hung mount must not hold up a renewal.
    }
    if (!this.#discovery.done) {
      await cancel.race(this.#discovery.greet());
    }
    if (identity.conflict || !this.#discovery.done) {
      return identity.conflict ?? this.#diagnose(true);
    }
    identity.settled = true;

    const [sent, key] = [this.#platform.now(), credentials.accessKey];
    const node = this.#nodes.choose(sent);
    const stopTimer = overdue && this.#platform.setTimer(overdue.afterMs, () => {
      this.#leave(node);
      overdue.notify();
    });
    const path = `/tenure.v1.LeaseService/${method.name}`;
    const response = await this.#transport.exchange(node, path, JSON.stringify(request), limitMs, cancel).finally(stopTimer);
    if (!("status" in response)) {
      return this.#failed(node, response);
    }
    const reply = read(method, response);
    if (!("code" in reply)) {
      return this.#failed(node, reply);
    }
    if (reply.code === "unauthenticated") {
      return this.#keyRefused(node, reply, key, cancel);
    }
    this.#served(node, waits ? undefined : sent);
    const fellShort = reply.code === "ok" ? method.fellShort?.(reply.value) : ["resource_exhausted", "unimplemented"].includes(reply.code);
    if (fellShort || response.headers["tenure-draining"] === "true") {
      this.#leave(node);
    }
    return reply;
  }

  closeIdle(): void {
    this.#nodes.all.forEach((node) => { this.#transport.closeIdle(node); });
  }

  #served(node: Node, sent: Instant | undefined): void {
    const now = this.#platform.now();
    this.#nodes.served(now, node);
    this.#usualMs += sent === undefined ? 0 : (now - sent - this.#usualMs) / 8;
    if (this.#outage) {
      this.#outage = false;
      this.#log("info", `${node.toString()} is available`);
    }
  }

  #leave(node: Node): void {
    this.#nodes.demote(node);
    this.#transport.closeIdle(node);
    void this.#discovery.lookUp(node.endpoint);
  }

  #failed(node: Node, fault: Fault): Refusal {
    const needsOperator = fault.kind !== "unreachable" && fault.kind !== "unready";
    this.#log(needsOperator && fault.kind !== node.fault?.kind ? "warn" : "debug", `${node.toString()}: ${fault.message}`);
    this.#nodes.failed(this.#platform.now(), node, fault);
    this.#leave(node);
    return this.#diagnose(fault.unsent);
  }

  #diagnose(unsent: boolean | undefined): Refusal {
    const refusal = this.#nodes.diagnose(this.#platform.now());
    if (this.#nodes.allFailing && !this.#outage) {
      this.#outage = true;
      this.#log("info", refusal.message);
    }
    return { ...refusal, unsent };
  }

  /** A key in a file may be in the middle of its rotation. One that never worked is simply wrong. */
  async #keyRefused(node: Node, refusal: Refusal, key: string | undefined, cancel: Cancel): Promise<Refusal> {
    const { credentials } = this.#transport;
    if (!credentials.keyMayChange) {
      return refusal;
    }
    if (this.#nodes.servedAt === -Infinity) {
      await cancel.or(undefined, async (pause) => {
        await Promise.race([credentials.refresh(), sleep(this.#platform, REREAD_MS, pause)]);
        pause.cancel(undefined);
      });
      if (credentials.accessKey === key) {
        return refusal;
      }
    }
    void credentials.refresh();
    return this.#failed(node, { kind: "key", message: refusal.message, unsent: true });
  }
}

/** It is a fault if another node might answer better. */
function read<T>(method: Method<T>, { status, headers, body }: HttpResponse): Reply<T> | Fault {
  if (status === 200) {
    try {
      return { code: "ok", value: method.parse(object(JSON.parse(body))) };
    } catch (error) {
      return { kind: "unreachable", message: `its answer is not a node's (${messageOf(error).slice(0, 100)})` };
    }
  }
  const refusal = refusalOf(status, body);
  const unknownField = refusal?.code === "invalid_argument" && /^unmarshal .*unknown field/.test(refusal.message);
  if (unknownField || (status === 404 && headers["tenure-cluster"] !== undefined)) {
    return { kind: "unready", message: `it is too old for this ${method.name}: upgrade it`, unsent: true };
  }
  if (refusal) {
    return refusal.code === "unavailable" && !refusal.holdOffMs ? { kind: "unready", message: refusal.message } : refusal;
  }
  if (status === 400 && body.includes("HTTPS")) {
    return { kind: "certificate", message: "it wants TLS: give https://, tls.caFile or TENURE_TLS_CA", unsent: true };
  }
  const message = `a proxy or another server answered HTTP ${String(status)}`;
  if (status === 401 || status === 403) {
    return { code: status === 401 ? "unauthenticated" : "permission_denied", message };
  }
  return { kind: "unreachable", message };
}
