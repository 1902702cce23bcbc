// Fences commands in Redis and Redis Cluster, through ioredis. The mark is an ordinary key, and is
// as durable as one: a failover can lose it, along with the writes made after it.

import type { Cluster, Redis } from "ioredis";

import { InvalidError, messageOf, StaleError, TenureError } from "../errors.js";
import { checkFenced, type Fenced } from "./fenced.js";
import scripts from "./scripts.json";

export type { Fenced };

export type Argument = string | number | Buffer;

/** One tenure's access to Redis. With a stale token each method rejects with a `StaleError`, and has run nothing. */
export interface Fence {
  /** Checks the token and runs a command on a key, in one atomic step: `call("HSET", key, "state", "paid")`. */
  call(command: string, key: string, ...args: Argument[]): Promise<unknown>;
  /** Checks the token and runs Lua, in one atomic step. It sees only its own KEYS and ARGV, and cannot begin with a `#!` line. */
  eval(lua: string, keys?: readonly string[], args?: readonly Argument[]): Promise<unknown>;
}

const GUARD = scripts.redisGuard.join("\n");
const COMMAND = `${GUARD}\n${scripts.redisCommand.join("\n")}`;
const HIDE_FENCE_ARGUMENTS = "table.remove(KEYS, 1) table.remove(ARGV, 1)\n";

/** Returns `{name}:suffix`, which Redis Cluster keeps in the slot of the lease's mark. Outside a cluster any key can be fenced. */
export function key(name: string, suffix: string): string {
  return `${hashTag(name)}:${suffix}`;
}

/** Returns `tenure:fence:{name}`, the key that holds the greatest token seen for a lease's name. */
export function markKey(name: string): string {
  return `tenure:fence:${hashTag(name)}`;
}

/** Raises the lease's mark, so that older holders are refused from now on, or rejects with a `StaleError`. */
export async function advance(redis: Redis | Cluster, lease: Fenced): Promise<Fence> {
  const fenced = checkFenced(lease);
  if (redis.options.keyPrefix) {
    throw new InvalidError('a keyPrefix would give this client a mark that other holders do not see: use one with keyPrefix "", and whole keys');
  }
  const mark = markKey(fenced.name);
  const run = async (lua: string, keys: readonly string[], args: readonly Argument[]): Promise<unknown> => {
    try {
      return await redis.eval(lua, keys.length + 1, mark, ...keys, fenced.fenceToken, ...args);
    } catch (error) {
      throw explain(error, fenced, mark);
    }
  };
  await run(COMMAND, [], []);
  return {
    call: (command, commandKey, ...args) => run(COMMAND, [commandKey], [command, commandKey, ...args]),
    eval: (lua, keys = [], args = []) => run(GUARD + HIDE_FENCE_ARGUMENTS + lua, keys, args),
  };
}

/** A brace in a name would end the tag early, or empty it and so switch it off. */
function hashTag(name: string): string {
  return `{${name.replace(/[%{}]/g, encodeURIComponent)}}`;
}

function explain(cause: unknown, lease: Fenced, mark: string): unknown {
  const message = messageOf(cause);
  switch (message.split(" ", 1)[0]) {
    case "TENURE_STALE":
      return new StaleError(message, lease.fenceToken, { cause });
    case "TENURE_BAD_MARK":
      return new TenureError(`${message}: set ${JSON.stringify(mark)} to the lease's latest token`, { cause });
    case "CROSSSLOT":
      return new InvalidError(`in a cluster, keys need the hash tag of ${JSON.stringify(mark)}, which key() gives them`, { cause });
    default:
      return cause;
  }
}
