// The real world: Node's clock, timers, resolver and HTTP client.

import { randomUUID } from "node:crypto";
import { lookup } from "node:dns/promises";
import http from "node:http";
import https from "node:https";
import type { Socket } from "node:net";
import type { TLSSocket } from "node:tls";

import { now } from "./clock.js";
import type { Endpoint, Fault } from "./core/nodes.js";
import type { Millis } from "./core/units.js";
import type { HttpRequest, HttpResponse, Link, Platform } from "./platform.js";

/** Shorter than the time after which a node, a proxy or a NAT commonly drops an idle connection. */
const IDLE_MS: Millis = 25_000;
/** Far more than a node sends. */
const MAX_REPLY_BYTES = 64 << 20;
/** Node fires a longer timer at once. */
const MAX_TIMER_MS: Millis = 2 ** 31 - 1;

export const nodePlatform: Platform = {
  now,
  date: () => Date.now(),
  random: () => Math.random(),
  // With no cache, so that two clones of one virtual machine are less likely to share an id, and with it a grant.
  requestId: () => randomUUID({ disableEntropyCache: true }),
  lookUp: async (host) => (await lookup(host, { all: true })).map(({ address }) => address),
  link: (endpoint, ip) => new HttpLink(endpoint, ip),
  setTimer(ms, fire) {
    let timer: NodeJS.Timeout;
    const arm = (leftMs: Millis): void => {
      timer = leftMs > MAX_TIMER_MS ? setTimeout(arm, MAX_TIMER_MS, leftMs - MAX_TIMER_MS) : setTimeout(fire, Math.ceil(leftMs));
    };
    arm(Math.max(ms, 0));
    return () => { clearTimeout(timer); };
  },
};

// It is not fetch, which can neither be given certificates nor kept to one address.
class HttpLink implements Link {
  readonly #agent: http.Agent;

  constructor(
    readonly endpoint: Endpoint,
    readonly ip: string,
  ) {
    this.#agent = new (endpoint.secure ? https : http).Agent({ keepAlive: true, timeout: IDLE_MS });
  }

  send({ path, headers, body, tls }: HttpRequest, done: (result: HttpResponse | Fault) => void): () => void {
    const { secure, port, authority } = this.endpoint;
    let over = false;
    const finish = (result: HttpResponse | Fault): void => {
      if (!over) {
        over = true;
        done(result);
      }
    };
    const request = (secure ? https : http).request({
      agent: this.#agent,
      host: this.ip,
      port,
      path,
      method: body === undefined ? "GET" : "POST",
      headers: { ...headers, host: authority }, // The certificate is checked against this too.
      ...tls,
    });
    const fail = (error: Error): void => { finish(faultOf(error, request.socket)); };
    request.on("error", fail).on("response", (response) => {
      const chunks: Buffer[] = [];
      let bytes = 0;
      response.on("error", fail).on("data", (chunk: Buffer) => {
        chunks.push(chunk);
        if ((bytes += chunk.length) > MAX_REPLY_BYTES) {
          response.destroy(new Error("the reply is too long to be a node's"));
        }
      });
      response.on("end", () => {
        finish({ status: response.statusCode ?? 0, headers: response.headers, body: Buffer.concat(chunks).toString() });
      });
    });
    request.end(body);
    return () => {
      if (!over) {
        over = true;
        request.destroy();
      }
    };
  }

  closeIdle(): void {
    for (const socket of Object.values(this.#agent.freeSockets).flat()) {
      socket?.destroy();
    }
  }
}

function faultOf(error: NodeJS.ErrnoException, socket: Socket | TLSSocket | null): Fault {
  const code = error.code ?? "";
  if (socket && "authorizationError" in socket && (socket.authorizationError as unknown)) {
    const message = `its certificate is not accepted (${error.message}): check the host's name, and tls.caFile or TENURE_TLS_CA`;
    return { kind: "certificate", message, unsent: true };
  }
  if (/ALERT_.*(CERTIFICATE|UNKNOWN_CA)/.test(code)) {
    const message = `it refused this client's certificate (${code}): check tls.certFile or TENURE_TLS_CERT`;
    return { kind: "certificate", message, unsent: true };
  }
  if (code === "EPROTO" || code === "ERR_SSL_WRONG_VERSION_NUMBER") {
    return { kind: "unreachable", message: "the TLS handshake failed: if the port has no TLS, leave the TLS settings out" };
  }
  const message = code === "ECONNREFUSED" ? "connection refused: is a node listening there?" : error.message;
  return { kind: "unreachable", message, unsent: error.syscall === "connect" };
}
