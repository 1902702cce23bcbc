// Which node to call, and what to say when none will do.

import type { Refusal } from "./reply.js";
import { NEVER, type Instant, type Millis } from "./units.js";

/** How long a client waits for what only an operator can mend. Beyond it a standby would only look alive. */
const REFUSAL_LIMIT_MS: Millis = 30_000;
/** How long an address at which another cluster answers is left alone, if there is any other. */
const SHUN_STRANGER_MS: Millis = 5000;

/** Where a server, or a load balancer in front of some, listens. */
export interface Endpoint {
  readonly host: string;
  readonly port: number;
  readonly secure: boolean;
  /** `host:port`, with brackets around an IPv6 address. */
  readonly authority: string;
}

export interface Fault {
  /** An `unready` node answers, but cannot serve. At a `stranger`, another cluster answers. */
  readonly kind: "unreachable" | "unready" | "certificate" | "key" | "stranger";
  readonly message: string;
  /** No node can have acted on the request. */
  readonly unsent?: boolean;
}

/** One of the addresses that an endpoint stands for. Each is judged on its own. */
export class Node {
  fault: Fault | undefined;
  /** Orders the nodes that have failed, so that they are tried in turn. It is 0 for the rest. */
  demotion = 0;
  shunnedUntil: Instant = -Infinity;

  /** `ip` is undefined while the endpoint's name has no address. */
  constructor(
    readonly endpoint: Endpoint,
    readonly ip: string | undefined,
  ) {}

  toString(): string {
    const { authority, host } = this.endpoint;
    return this.ip === undefined || this.ip === host ? authority : `${authority} (${this.ip})`;
  }
}

export class Nodes {
  /** When a node last served a call. */
  servedAt: Instant = -Infinity;

  #all: Node[];
  /** Calls stay with one node until it fails. */
  #current: Node | undefined;
  #demotions = 0;
  #stuckSince: Instant = NEVER;

  constructor(readonly endpoints: readonly Endpoint[]) {
    this.#all = endpoints.map((endpoint) => new Node(endpoint, undefined));
  }

  get all(): readonly Node[] {
    return this.#all;
  }

  of(endpoint: Endpoint): Node[] {
    return this.#all.filter((node) => node.endpoint === endpoint);
  }

  /** Takes the addresses, one at least, that an endpoint now has. It returns the nodes that are gone. */
  resolved(endpoint: Endpoint, ips: readonly string[]): Node[] {
    const old = this.of(endpoint);
    const fresh = [...new Set(ips)].map((ip) => old.find((node) => node.ip === ip) ?? new Node(endpoint, ip));
    this.#all = this.endpoints.flatMap((each) => (each === endpoint ? fresh : this.of(each)));
    if (this.#current && !this.#all.includes(this.#current)) {
      this.#current = undefined;
    }
    return old.filter((node) => !fresh.includes(node));
  }

  choose(now: Instant): Node {
    const rank = (node: Node): number => node.demotion + (now < node.shunnedUntil ? this.#demotions : 0);
    return (this.#current ??= this.#all.reduce((best, node) => (rank(node) < rank(best) ? node : best)));
  }

  served(now: Instant, node: Node): void {
    node.fault = undefined;
    node.demotion = 0;
    node.shunnedUntil = -Infinity;
    this.servedAt = now;
    this.#stuckSince = NEVER;
    if (this.#current && this.#current.demotion > 0) {
      this.#current = undefined; // It was only the next in turn, and now there is a better one.
    }
  }

  /** Puts a node behind the others. */
  demote(node: Node): void {
    node.demotion = ++this.#demotions;
    if (node === this.#current) {
      this.#current = undefined;
    }
  }

  failed(now: Instant, node: Node, fault: Fault): void {
    node.fault = fault;
    node.shunnedUntil = fault.kind === "stranger" ? now + SHUN_STRANGER_MS : -Infinity;
    this.demote(node);
    this.#stuckSince = this.#needsOperator() ? Math.min(this.#stuckSince, now) : NEVER;
  }

  get allFailing(): boolean {
    return this.#all.every((node) => node.fault);
  }

  /** What a call that has just failed is told. It is `unavailable` while trying again may help. */
  diagnose(now: Instant): Refusal {
    const reasons = this.#all.flatMap((node) => (node.fault ? [`${node.toString()}: ${node.fault.message}`] : [])).join("; ");
    const misconfigured = this.servedAt === -Infinity && this.#needsOperator() && this.#everyEndpointHas("certificate");
    if (!misconfigured && now - this.#stuckSince < REFUSAL_LIMIT_MS) {
      return { code: "unavailable", message: `no server is available: ${reasons}` };
    }
    return this.#everyEndpointHas("stranger")
      ? { code: "invalid_argument", message: `the cluster is gone: ${reasons}` }
      : { code: "unauthenticated", message: `cannot authenticate: ${reasons}` };
  }

  #needsOperator(): boolean {
    const kinds = this.#all.map((node) => node.fault?.kind);
    if (kinds.includes(undefined) || kinds.includes("unready")) {
      return false;
    }
    return kinds.includes("certificate") || kinds.includes("key") || this.#everyEndpointHas("stranger");
  }

  #everyEndpointHas(kind: Fault["kind"]): boolean {
    return this.endpoints.every((endpoint) => this.of(endpoint).some((node) => node.fault?.kind === kind));
  }
}
