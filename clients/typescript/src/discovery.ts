// Finds the nodes behind the endpoints, and asks each for its cluster before the first call.

import { Cancel } from "./cancel.js";
import { MAX_ANSWER_MS } from "./core/backoff.js";
import type { Endpoint, Node, Nodes } from "./core/nodes.js";
import type { Instant, Millis } from "./core/units.js";
import { messageOf } from "./errors.js";
import type { Transport } from "./transport.js";

/** How long the first call waits for nodes that are slower than the first to answer. */
const STRAGGLER_MS: Millis = 500;
/** A resolver may try several servers, for some seconds each. */
const GREETING_LIMIT_MS: Millis = 30_000;
const LOOKUP_INTERVAL_MS: Millis = 1000;

export class Discovery {
  /** Calls may leave. */
  done = false;

  #greeting: Promise<void> | undefined;
  readonly #lookups = new Map<Endpoint, { readonly result: Promise<void>; staleAt: Instant }>();

  constructor(
    readonly nodes: Nodes,
    readonly transport: Transport,
    readonly closed: Cancel,
  ) {}

  /** Makes one try, which callers share. If no node answers, it is not `done`. */
  async greet(): Promise<void> {
    await (this.#greeting ??= this.closed.or(undefined, (over) => this.#greetAll(over)).finally(() => (this.#greeting = undefined)));
  }

  /** Looks a name up again, unless that has just been done. While it fails, the last answer stands. */
  async lookUp(endpoint: Endpoint): Promise<void> {
    const { platform } = this.transport;
    let lookup = this.#lookups.get(endpoint);
    if (!lookup || platform.now() >= lookup.staleAt) {
      const fresh = {
        result: this.#resolve(endpoint).then(() => { fresh.staleAt = platform.now() + LOOKUP_INTERVAL_MS; }),
        staleAt: Infinity,
      };
      this.#lookups.set(endpoint, (lookup = fresh));
    }
    await lookup.result;
  }

  async #resolve(endpoint: Endpoint): Promise<void> {
    const { platform } = this.transport;
    try {
      this.nodes.resolved(endpoint, await platform.lookUp(endpoint.host)).forEach((gone) => { this.transport.forget(gone); });
    } catch (error) {
      for (const node of this.nodes.of(endpoint).filter(({ ip }) => ip === undefined)) {
        this.nodes.failed(platform.now(), node, { kind: "unreachable", message: `its name is not resolved (${messageOf(error)})` });
      }
    }
  }

  async #greetAll(over: Cancel): Promise<void> {
    const { platform } = this.transport;
    const end = (): void => { over.cancel(undefined); };
    const timers = [platform.setTimer(GREETING_LIMIT_MS, end)];
    const heard = new Set<Node>();
    const greetings = this.nodes.endpoints.map(async (endpoint) => {
      await this.lookUp(endpoint);
      await Promise.all(this.nodes.of(endpoint).map(async (node) => {
        if (await this.#answers(node, over)) {
          heard.add(node);
          timers.push(platform.setTimer(STRAGGLER_MS, end));
        }
      }));
    });
    await over.race(Promise.all(greetings)).catch(() => undefined); // Those that were cut short have not been heard.
    timers.forEach((stop) => { stop(); });
    this.nodes.all.filter((node) => !heard.has(node)).forEach((node) => { this.nodes.demote(node); });
    this.done = heard.size > 0;
  }

  /** Any status will do, since a proxy may pass only the calls. */
  async #answers(node: Node, over: Cancel): Promise<boolean> {
    if (this.nodes.all.length === 1 && node.ip !== undefined) {
      return true; // There is none to compare it with.
    }
    const result = await this.transport.exchange(node, "/readyz", undefined, MAX_ANSWER_MS, over);
    if (!("status" in result)) {
      this.nodes.failed(this.transport.platform.now(), node, result);
      return false;
    }
    node.fault = undefined;
    if (result.status !== 200) {
      this.nodes.demote(node);
    }
    return true;
  }
}
