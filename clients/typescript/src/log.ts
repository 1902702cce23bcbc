import { debuglog } from "node:util";

/** What `console`, pino and winston all have. */
export interface Logger {
  /** Each grant, release and failed attempt. */
  debug(message: string): void;
  /** A wait begins, or an outage ends. */
  info(message: string): void;
  /** A lease is lost, or there is something for an operator to mend. */
  warn(message: string): void;
}

const debug = debuglog("tenure");
const quietly = (message: string): void => { debug("%s", message); };
const standard: Logger = { debug: quietly, info: quietly, warn: (message) => { console.warn("%s", message); } };

/** @internal */
export type Log = (level: keyof Logger, message: string) => void;

/** @internal */
export function logTo(logger: Logger = standard): Log {
  return (level, message) => {
    try {
      // Names and reasons are other people's text, and must not forge a line or steer a terminal.
      logger[level](`tenure: ${message.replace(/\p{Control}/gu, (char) => `\\x${char.charCodeAt(0).toString(16).padStart(2, "0")}`)}`);
    } catch {
      // A broken log must not cost a lease, and there is nowhere else to report it.
    }
  };
}
