// Fences transactions in PostgreSQL, through pg. It is right at every isolation level, and keeps no
// session state, so it works behind a pooler in transaction mode.

import type { ClientBase, Pool } from "pg";

import type { Millis } from "../core/units.js";
import { hasProperty, InvalidError, messageOf, StaleError, TenureError } from "../errors.js";
import { checkFields, checkRange, checkWork, invalid } from "../validate.js";
import { checkFenced, type Fenced } from "./fenced.js";
import scripts from "./scripts.json";

export type { Fenced };

/** A pool, or a connected client that is in no transaction. */
export type Database = Pool | ClientBase;

export interface AdvanceOptions {
  /**
   * Ends the sessions of an older holder whose transactions have blocked the advance for this long,
   * which rolls them back. The role must be that of those sessions, or a member of `pg_signal_backend`.
   */
  evictAfterMs?: Millis | undefined;
}

const ISOLATIONS = ["read committed", "repeatable read", "serializable"] as const;

export interface TransactionOptions {
  /** The session's default unless set. */
  isolation?: (typeof ISOLATIONS)[number] | undefined;
}

/** One tenure's access to a database. On a pool, its transactions run side by side. */
export interface Fence {
  /**
   * Runs the work in a transaction, and commits unless it throws. With a stale token it rejects with
   * a `StaleError`, and the work does not run. Otherwise no newer holder can begin until it has ended.
   * The work runs at most once, so its serialization failures are yours to retry.
   */
  transaction<T>(work: (client: ClientBase) => T | PromiseLike<T>, options?: TransactionOptions): Promise<T>;
}

const STALE = "TN001";
const INVALID = "TN003";
const SERIALIZATION_FAILURE = "40001";
const UNDEFINED_FUNCTION = "42883";
const LOCK_TIMEOUT = "55P03";

const ADVANCE = "SELECT tenure_advance($1, $2)";
const CHECK = "SELECT tenure_check($1, $2), set_config('tenure.name', $1, true), set_config('tenure.token', $2::text, true)";

/** Creates the fence's table and functions in the current schema. Calling it again upgrades them, and keeps the marks. */
export async function install(db: Database): Promise<void> {
  // At a higher level, the snapshot would predate the wait for another installer.
  await inTransaction(db, "read committed", (client) => client.query(scripts.postgres.join("\n")));
}

/**
 * Raises the lease's mark, so that older holders are refused from now on, or rejects with a
 * `StaleError`. It waits for their open transactions to end.
 */
export async function advance(db: Database, lease: Fenced, options: AdvanceOptions = {}): Promise<Fence> {
  const fenced = checkFenced(lease);
  checkFields("an advance's options", options, ["evictAfterMs"]);
  checkRange("evictAfterMs", options.evictAfterMs, 0, 2 ** 31 - 1, "give a number of milliseconds, up to 24 days");
  await withClient(db, (client) => raiseMark(client, fenced, options.evictAfterMs)).catch((error: unknown) => {
    throw explain(error, fenced);
  });
  return { transaction: (work, transactionOptions = {}) => transaction(db, fenced, work, transactionOptions) };
}

/** Each try is one statement in autocommit, so that a caller who is paused cannot be left holding the exclusive lock. */
async function raiseMark(client: ClientBase, { name, fenceToken }: Fenced, evictAfterMs: Millis | undefined): Promise<void> {
  for (;;) {
    try {
      await (evictAfterMs === undefined
        ? client.query(ADVANCE, [name, fenceToken])
        : // To PostgreSQL a timeout of 0 means none.
          client.query(`${ADVANCE} FROM set_config('lock_timeout', $3, true)`, [name, fenceToken, Math.max(Math.ceil(evictAfterMs), 1)]));
      return;
    } catch (error) {
      if (evictAfterMs !== undefined && sqlState(error) === LOCK_TIMEOUT) {
        await client.query("SELECT tenure_evict($1, $2)", [name, fenceToken]);
      } else if (sqlState(error) !== SERIALIZATION_FAILURE) {
        throw error;
      }
    }
  }
}

async function transaction<T>(db: Database, lease: Fenced, work: (client: ClientBase) => T | PromiseLike<T>, options: TransactionOptions): Promise<T> {
  checkWork(work);
  checkFields("a transaction's options", options, ["isolation"]);
  const { isolation } = options;
  if (isolation !== undefined && !ISOLATIONS.includes(isolation)) {
    throw invalid("isolation", isolation, `give one of ${ISOLATIONS.join(", ")}`);
  }
  for (;;) {
    const progress = { checked: false };
    try {
      return await inTransaction(db, isolation, async (client) => {
        await client.query(CHECK, [lease.name, lease.fenceToken]);
        progress.checked = true;
        return work(client);
      });
    } catch (error) {
      // If the mark moved after the snapshot was taken, a new snapshot shows where to.
      if (progress.checked || sqlState(error) !== SERIALIZATION_FAILURE) {
        throw progress.checked ? error : explain(error, lease);
      }
    }
  }
}

function inTransaction<T>(db: Database, isolation: TransactionOptions["isolation"], work: (client: ClientBase) => Promise<T>): Promise<T> {
  return withClient(db, async (client, discard) => {
    try {
      await client.query(isolation ? `BEGIN ISOLATION LEVEL ${isolation}` : "BEGIN");
      const value = await work(client);
      // PostgreSQL answers the COMMIT of a failed transaction with no error.
      if ((await client.query("COMMIT")).command === "ROLLBACK") {
        throw new TenureError("the transaction was rolled back, since one of its statements had failed");
      }
      return value;
    } catch (error) {
      await client.query("ROLLBACK").catch(discard);
      throw error;
    }
  });
}

/** The clients that a fence is using. Two transactions on one would end each other, and with that their checks. */
const busy = new WeakSet<ClientBase>();

async function withClient<T>(db: Database, use: (client: ClientBase, discard: () => void) => Promise<T>): Promise<T> {
  const pooled = "totalCount" in db ? await db.connect() : undefined;
  const client = pooled ?? (db as ClientBase);
  if (!pooled && (busy.has(client) || isInTransaction(client))) {
    throw new InvalidError("the client is in a transaction already: give the fence a Pool, or let that one end first");
  }
  let broken = false;
  const discard = (): void => { broken = true; };
  // An evicted session emits an error, which with no listener would end the process.
  client.on("error", discard);
  busy.add(client);
  try {
    return await use(client, discard);
  } finally {
    busy.delete(client);
    pooled?.release(broken);
    client.off("error", discard);
  }
}

/** Older releases of pg cannot tell. */
function isInTransaction(client: Partial<Pick<ClientBase, "getTransactionStatus">>): boolean {
  return (client.getTransactionStatus?.() ?? "I") !== "I";
}

/** Turns the failure of one of the fence's own statements into an error that a caller can act on. */
function explain(cause: unknown, lease: Fenced): unknown {
  switch (sqlState(cause)) {
    case STALE:
      return new StaleError(messageOf(cause), lease.fenceToken, { cause });
    case INVALID:
      return new InvalidError(messageOf(cause), { cause });
    case UNDEFINED_FUNCTION:
      return new InvalidError('the fence is not installed on this search path: call install, or apply the output of "tenure fence postgres"', { cause });
    default:
      return cause;
  }
}

function sqlState(error: unknown): unknown {
  return hasProperty(error, "code") ? error.code : undefined;
}
