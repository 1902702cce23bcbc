// The one cluster that a client calls. Two would each grant the same name.

import type { Fault, Node } from "./nodes.js";
import type { Refusal } from "./reply.js";

export class Identity {
  /** A call has left, so the client may hold or wait. */
  settled = false;
  /** A new client that meets two clusters cannot tell which is meant, and refuses every call with this. */
  conflict: Refusal | undefined;

  #first: { readonly cluster: string; readonly node: Node } | undefined;

  /** Takes the cluster that a reply names. If there is a fault, the reply must be ignored. */
  answered(node: Node, cluster: string): Fault | undefined {
    if (cluster === "") {
      return undefined; // The node is yet to join one.
    }
    const first = (this.#first ??= { cluster, node });
    if (cluster === first.cluster) {
      return undefined;
    }
    const [ours, theirs] = [quoted(first.cluster), quoted(cluster)];
    if (!this.settled) {
      const which = `${first.node.toString()} to ${ours}, ${node.toString()} to ${theirs}`;
      const message = `endpoints belong to different clusters (${which}), which would each grant the same name: list the nodes of one`;
      this.conflict ??= { code: "invalid_argument", message };
    }
    const advice = "if that node was wiped, start it with --join; after a restore, make a new client";
    return { kind: "stranger", message: `it answers for cluster ${theirs}, not ${ours}, and is not used (${advice})`, unsent: true };
  }
}

function quoted(cluster: string): string {
  return JSON.stringify(cluster.slice(0, 40));
}
