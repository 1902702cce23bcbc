// A client's settings, from its arguments or else from the environment.

import { hostname } from "node:os";

import type { Endpoint } from "./core/nodes.js";
import type { Millis } from "./core/units.js";
import { Credentials, type Source } from "./credentials.js";
import { DEFAULT_ENDPOINT, parseEndpoints } from "./endpoints.js";
import { hasProperty, InvalidError } from "./errors.js";
import { logTo, type Log, type Logger } from "./log.js";
import { checkFields, checkObject, checkRange, checkText, checkType, invalid } from "./validate.js";

export interface ClientOptions {
  /** Nodes of one cluster, or a load balancer: host:port pairs or URLs. Unless set, `TENURE_ENDPOINTS` or 127.0.0.1:7420. */
  endpoints?: string | readonly string[] | undefined;
  /** An access key. */
  key?: string | undefined;
  /** A file that holds one, and is followed as it is replaced. Unless either is set, `TENURE_KEY_FILE`. */
  keyFile?: string | undefined;
  /** Turns TLS on for endpoints with no scheme. `true` trusts the authorities that Node does, and `false` is the same as unset. */
  tls?: boolean | TlsOptions | undefined;
  /** The label of this client's claims. `host:pid` unless set. */
  holder?: string | undefined;
  /** How much earlier than the server a holder takes its lease to end. 10% of each TTL unless set. */
  guardBandMs?: Millis | undefined;
  /** Unless set, warnings go to `console.warn`, and the rest is shown with `NODE_DEBUG=tenure`. */
  logger?: Logger | undefined;
  /** Where the `TENURE_` variables are looked up: `process.env` unless set. Give `{}` to ignore them. */
  env?: Readonly<Record<string, string | undefined>> | undefined;
}

/** Each part is PEM, or a file of it that is followed as it is replaced. */
export interface TlsOptions {
  /** The authorities that sign the servers' certificates. Unless set, the file `TENURE_TLS_CA`. */
  ca?: string | Uint8Array | undefined;
  caFile?: string | undefined;
  /** A certificate to present. Unless set, the file `TENURE_TLS_CERT`. */
  cert?: string | Uint8Array | undefined;
  certFile?: string | undefined;
  /** Its private key. Unless set, the file `TENURE_TLS_KEY`. */
  key?: string | Uint8Array | undefined;
  keyFile?: string | undefined;
}

/** @internal */
export interface Settings {
  readonly endpoints: readonly Endpoint[];
  readonly credentials: Credentials;
  readonly holder: string;
  readonly guardBandMs: Millis | undefined;
  readonly log: Log;
}

const FIELDS: readonly (keyof ClientOptions)[] = ["endpoints", "key", "keyFile", "tls", "holder", "guardBandMs", "logger", "env"];
const TLS_FIELDS: readonly (keyof TlsOptions)[] = ["ca", "caFile", "cert", "certFile", "key", "keyFile"];

/** @internal */
export function readOptions(options: ClientOptions): Settings {
  checkFields("a client's options", options, FIELDS);
  const { holder = `${hostname().slice(0, 200)}:${String(process.pid)}`, guardBandMs, logger, env = process.env } = options;
  checkText("holder", holder, 256);
  checkRange("guardBandMs", guardBandMs, Number.MIN_VALUE, Infinity, "give a positive number of milliseconds, or leave it out");
  if (logger !== undefined && !["debug", "info", "warn"].every((level) => hasProperty(logger, level))) {
    throw invalid("logger", logger, "give an object with debug, info and warn, such as console");
  }
  checkObject("env", env, ", such as process.env or {}");
  const log = logTo(logger);

  const variable = (name: string): string => env[name]?.trim() ?? "";
  const source = (option: string, text: unknown, path: string | undefined, name: string): Source | undefined =>
    sourceOf(option, text, path) ?? (variable(name) ? { setting: name, path: variable(name) } : undefined);
  const tls = typeof options.tls === "boolean" || options.tls === undefined ? {} : options.tls;
  checkFields("tls", tls, TLS_FIELDS);
  const sources = {
    accessKey: source("key", options.key, options.keyFile, "TENURE_KEY_FILE"),
    ca: source("tls.ca", tls.ca, tls.caFile, "TENURE_TLS_CA"),
    cert: source("tls.cert", tls.cert, tls.certFile, "TENURE_TLS_CERT"),
    key: source("tls.key", tls.key, tls.keyFile, "TENURE_TLS_KEY"),
  };
  const secure = [options.tls, sources.ca, sources.cert].some(Boolean);

  const endpoints =
    options.endpoints === undefined
      ? parseEndpoints("TENURE_ENDPOINTS", variable("TENURE_ENDPOINTS") || DEFAULT_ENDPOINT, secure)
      : parseEndpoints("endpoints", joinEndpoints(options.endpoints), secure);
  return { endpoints, credentials: new Credentials(sources, log), holder, guardBandMs, log };
}

function joinEndpoints(given: unknown): string {
  const texts = [given].flat().map((endpoint) => (endpoint instanceof URL ? endpoint.href : endpoint));
  if (!texts.every((text) => typeof text === "string")) {
    throw new InvalidError(`endpoints must be a string or an array of strings, such as ["${DEFAULT_ENDPOINT}"]`);
  }
  return texts.join(",");
}

function sourceOf(option: string, text: unknown, path: string | undefined): Source | undefined {
  checkType(`${option}File`, path, "string");
  if (text === undefined) {
    return path === undefined ? undefined : { setting: `${option}File`, path };
  }
  if (path !== undefined) {
    throw new InvalidError(`${option} and ${option}File are both set: leave one out`);
  }
  if (typeof text !== "string" && !ArrayBuffer.isView(text)) {
    throw new InvalidError(`${option} is neither a string nor a Buffer`);
  }
  return { setting: option, text: typeof text === "string" ? text : Buffer.from(text.buffer, text.byteOffset, text.byteLength).toString() };
}
