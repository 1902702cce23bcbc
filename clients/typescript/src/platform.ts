// All that the client needs of the world, so that tests can run the whole of it in virtual time.

import type { Cancel } from "./cancel.js";
import type { Endpoint, Fault } from "./core/nodes.js";
import type { Instant, Millis, Random } from "./core/units.js";

export interface Platform {
  now(): Instant;
  /** The wall clock, in milliseconds since 1970. No lease is timed by it. */
  date(): Millis;
  /** Keeps the process alive until it fires, or the result is called to stop it. */
  setTimer(ms: Millis, fire: () => void): () => void;
  random(): Random;
  requestId(): string;
  lookUp(host: string): Promise<string[]>;
  link(endpoint: Endpoint, ip: string): Link;
}

/** The connections to one address. Idle ones do not keep the process alive. */
export interface Link {
  /** Calls `done` once, and never before it has returned. The result ends the request, with no such call. */
  send(request: HttpRequest, done: (result: HttpResponse | Fault) => void): () => void;
  closeIdle(): void;
}

export interface HttpRequest {
  readonly path: string;
  readonly headers: Readonly<Record<string, string>>;
  /** Without one, the request is a GET. */
  readonly body: string | undefined;
  readonly tls: TlsMaterial;
}

export interface HttpResponse {
  readonly status: number;
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  readonly body: string;
}

/** PEM text. */
export interface TlsMaterial {
  readonly ca?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
}

export async function sleep(platform: Platform, ms: Millis, cancel: Cancel): Promise<void> {
  if (ms > 0) {
    await cancel.wait<undefined>((resolve) => platform.setTimer(ms, () => { resolve(undefined); }));
  }
}
