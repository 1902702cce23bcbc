// Reads endpoints as the commands do.

import { isIPv6 } from "node:net";

import type { Endpoint } from "./core/nodes.js";
import { InvalidError } from "./errors.js";

const DEFAULT_HOST = "127.0.0.1";
const DEFAULT_PORT = 7420;
export const DEFAULT_ENDPOINT = `${DEFAULT_HOST}:${String(DEFAULT_PORT)}`;

/** Reads hosts, host:port pairs and URLs, parted by commas or white space. `secure` is for those with no scheme. */
export function parseEndpoints(setting: string, typed: string, secure: boolean): Endpoint[] {
  const endpoints = new Map<string, Endpoint>();
  for (const field of typed.split(/[\s,]+/).filter(Boolean)) {
    const parsed = parseEndpoint(field, secure);
    if (typeof parsed === "string") {
      // What stands before an @ may be a password.
      throw new InvalidError(`${setting}: ${JSON.stringify(field.replace(/[^/]*@/, "...@").slice(0, 200))} ${parsed}`);
    }
    endpoints.set(`${String(parsed.secure)} ${parsed.authority}`, parsed);
  }
  if (endpoints.size === 0) {
    throw new InvalidError(`${setting} is empty: give host:port or a URL, such as ${DEFAULT_ENDPOINT}`);
  }
  return [...endpoints.values()];
}

/** Returns what is wrong, if anything is. */
function parseEndpoint(field: string, secure: boolean): Endpoint | string {
  if (/^\d+$/.test(field)) {
    return `has no host: give host:port, such as ${DEFAULT_HOST}:${field}`;
  }
  const scheme = /^([^/]*):\/\//.exec(field)?.[1]?.toLowerCase();
  if (scheme !== undefined && scheme !== "http" && scheme !== "https") {
    return "has an unknown scheme: use http:// or https://, or leave it out";
  }
  if (scheme === "http" && secure) {
    return "is not encrypted, but TLS settings were given: use https://, or leave the scheme out";
  }
  const rest = isIPv6(field) ? `[${field}]` : field.replace(/^[^/]*:\/\//, "").replace(/^:(?=\d+$)/, `${DEFAULT_HOST}:`);
  // A scheme that URL does not know keeps a port of 80 or 443.
  const url = URL.canParse(`tenure://${rest}`) ? new URL(`tenure://${rest}`) : undefined;
  if (!url || !URL.canParse(`http://${url.host}`) || url.port === "0") {
    return `is neither a URL nor a host with a port from 1 to 65535: give one such as ${DEFAULT_ENDPOINT}`;
  }
  if (url.username || url.password || url.search || url.hash || /[^/]/.test(url.pathname)) {
    return "has more than a scheme, host and port: leave the rest out";
  }
  const port = url.port ? Number(url.port) : scheme === undefined ? DEFAULT_PORT : { http: 80, https: 443 }[scheme];
  const { hostname } = new URL(`http://${url.host}`);
  return { host: hostname.replace(/^\[|\]$/g, ""), port, secure: secure || scheme === "https", authority: `${hostname}:${String(port)}` };
}
