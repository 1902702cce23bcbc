// One HTTP exchange with one node: its headers, its time limit, and the check of its cluster.

import type { Cancel } from "./cancel.js";
import { Identity } from "./core/identity.js";
import type { Fault, Node } from "./core/nodes.js";
import type { Millis } from "./core/units.js";
import type { Credentials } from "./credentials.js";
import type { HttpResponse, Link, Platform } from "./platform.js";

export class Transport {
  readonly identity = new Identity();
  readonly #links = new Map<Node, Link>();
  /** The greatest hybrid time that has been seen. Sending it back keeps history in the order of our calls. */
  #hybridTime = 0n;

  constructor(
    readonly platform: Platform,
    readonly credentials: Credentials,
  ) {}

  get serverDate(): Millis | undefined {
    return this.#hybridTime > 0n ? Number(this.#hybridTime) / 1000 : undefined;
  }

  /** Without a body, the request is a GET that bears no key. */
  async exchange(node: Node, path: string, body: string | undefined, limitMs: Millis, cancel: Cancel): Promise<HttpResponse | Fault> {
    if (node.ip === undefined) {
      return { kind: "unreachable", message: node.fault?.message ?? "its name has yet to be resolved", unsent: true };
    }
    const link = this.#links.get(node) ?? this.platform.link(node.endpoint, node.ip);
    this.#links.set(node, link);
    const request = { path, body, headers: this.#headers(body !== undefined), tls: this.credentials.tls };
    const result = await cancel.wait<HttpResponse | Fault>((resolve) => {
      const abort = link.send(request, (outcome) => {
        stopTimer();
        resolve(outcome);
      });
      const stopTimer = this.platform.setTimer(limitMs, () => {
        abort();
        resolve({ kind: "unreachable", message: `no answer within ${limitMs.toFixed(0)} ms` });
      });
      return () => {
        stopTimer();
        abort();
      };
    });
    return "status" in result ? this.#admit(node, result) : result;
  }

  /** Behind a load balancer, the next connection may then reach a better node. */
  closeIdle(node: Node): void {
    this.#links.get(node)?.closeIdle();
  }

  forget(node: Node): void {
    this.closeIdle(node);
    this.#links.delete(node);
  }

  #headers(isCall: boolean): Record<string, string> {
    // No page can make a browser send this, so a node on loopback takes any Host that a proxy gives it.
    const headers: Record<string, string> = { "sec-tenure-program": "1" };
    if (isCall) {
      headers["content-type"] = "application/json";
      if (this.credentials.accessKey !== undefined) {
        headers.authorization = `Bearer ${this.credentials.accessKey}`;
      }
      if (this.#hybridTime > 0n) {
        headers["tenure-hlc"] = String(this.#hybridTime);
      }
    }
    return headers;
  }

  #admit(node: Node, response: HttpResponse): HttpResponse | Fault {
    const stranger = this.identity.answered(node, String(response.headers["tenure-cluster"] ?? ""));
    const time = String(response.headers["tenure-hlc"]);
    if (!stranger && /^\d{1,19}$/.test(time) && BigInt(time) > this.#hybridTime) {
      this.#hybridTime = BigInt(time);
    }
    return stranger ?? response;
  }
}
