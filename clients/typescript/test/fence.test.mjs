import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, describe, test } from "node:test";

import { Cluster, Redis } from "ioredis";
import pg from "pg";
import { InvalidError, StaleError } from "tenure-lease";
import * as postgres from "tenure-lease/postgres";
import * as redis from "tenure-lease/redis";

import { eventually, needs } from "./programs.mjs";

const lease = (name, fenceToken) => ({ name, fenceToken });

test("the SQL and Lua are Go's", () => {
  const read = (path) => readFileSync(new URL(path, import.meta.url), "utf8");
  const scripts = JSON.parse(read("../dist/fence/scripts.json"));
  for (const [name, file] of Object.entries({ postgres: "postgres.sql", redisGuard: "guard.lua", redisCommand: "command.lua" })) {
    assert.ok(scripts[name].join("\n") === read(`../../../internal/client/fencescript/${file}`), `${file} differs: run npm run copy-fences`);
  }
});

describe("PostgreSQL", needs("TENURE_TEST_POSTGRES"), () => {
  const connectionString = process.env.TENURE_TEST_POSTGRES;
  const pool = new pg.Pool({ connectionString, options: "-c search_path=typescript" });
  const write = (note) => (client) => client.query("INSERT INTO notes VALUES ($1)", [note]);
  const written = async (note) => (await pool.query("SELECT FROM notes WHERE note = $1", [note])).rowCount;

  before(async () => {
    await pool.query("DROP SCHEMA IF EXISTS typescript CASCADE; CREATE SCHEMA typescript; CREATE TABLE notes (note text)");
    await assert.rejects(postgres.advance(pool, lease("a", 1)), /not installed/);
    await Promise.all([postgres.install(pool), postgres.install(pool)]);
  });
  after(() => pool.end());

  /** Returns, once its transaction is open, how to let that go on. */
  async function pausedHolder(name) {
    const fence = await postgres.advance(pool, lease(name, 1));
    return new Promise((paused) => {
      const ended = fence.transaction((client) => write(name)(client).then(() => new Promise((resume) => paused({ resume, ended }))));
    });
  }

  for (const isolation of ["read committed", "repeatable read", "serializable"]) {
    test(`refuses an older holder at ${isolation}`, async () => {
      const name = `'; ${isolation}`;
      const old = await postgres.advance(pool, lease(name, 2 ** 53 - 2));
      const level = await old.transaction((client) => client.query("SHOW transaction_isolation"), { isolation });
      assert.equal(level.rows[0].transaction_isolation, isolation);
      await postgres.advance(pool, lease(name, 2 ** 53 - 1));
      await assert.rejects(old.transaction(assert.fail, { isolation }), StaleError);
      await assert.rejects(postgres.advance(pool, lease(name, 5)), StaleError);
    });
  }

  test("an advance waits for the old holder's transaction", async () => {
    const { resume, ended } = await pausedHolder("waits");
    const advanced = postgres.advance(pool, lease("waits", 2));
    await eventually(async () => (await pool.query("SELECT FROM pg_locks WHERE NOT granted")).rowCount > 0);
    resume();
    await advanced;
    assert.equal(await written("waits"), 1);
    await ended;
  });

  test("an eviction rolls the old holder back, and does not end its process", async () => {
    const { resume, ended } = await pausedHolder("evicts");
    await postgres.advance(pool, lease("evicts", 2), { evictAfterMs: 20 });
    resume();
    await assert.rejects(ended);
    assert.equal(await written("evicts"), 0);
  });

  test("a failed transaction is rolled back and reported, even if the work hid the failure", async () => {
    const fence = await postgres.advance(pool, lease("fails", 1));
    await assert.rejects(fence.transaction((client) => write("fails")(client).then(() => assert.fail("it failed"))), /it failed/);
    await assert.rejects(fence.transaction((client) => write("fails")(client).then(() => client.query("SELECT 1/0").catch(() => 0))), /rolled back/);
    assert.equal(await written("fails"), 0);
  });

  test("its transactions may write to a table with the trigger", async () => {
    await pool.query("CREATE TABLE guarded (n int); CREATE TRIGGER fence BEFORE INSERT ON guarded EXECUTE FUNCTION tenure_trigger('guarded')");
    const insert = (client) => client.query("INSERT INTO guarded VALUES (1)");
    assert.equal((await (await postgres.advance(pool, lease("guarded", 1))).transaction(insert)).rowCount, 1);
    await assert.rejects(insert(pool), { code: "TN001" });
  });

  test("a single client serves one transaction at a time", async (t) => {
    const client = await pool.connect();
    t.after(() => client.release());
    const fence = await postgres.advance(client, lease("single", 1));
    await Promise.all([fence.transaction(write("single")), assert.rejects(fence.transaction(write("single")), InvalidError)]);
    await client.query("BEGIN");
    await assert.rejects(postgres.advance(client, lease("single", 2)), InvalidError);
    await client.query("ROLLBACK");
    assert.equal(await written("single"), 1);
  });
});

describe("Redis", needs("TENURE_TEST_REDIS"), () => {
  function connect(t, options) {
    const client = new Redis(`redis://${process.env.TENURE_TEST_REDIS}`, options);
    t.after(() => client.disconnect());
    return client;
  }

  test("refuses an older holder's commands and scripts", async (t) => {
    const client = connect(t);
    const name = `ts/${process.pid}`;
    const key = redis.key(name, "total");
    const old = await redis.advance(client, lease(name, 2 ** 53 - 2));
    assert.equal(await old.call("SET", key, 120), "OK");
    assert.equal(await old.eval("return redis.call('INCRBY', KEYS[1], ARGV[1])", [key], [3]), 123);
    await redis.advance(client, lease(name, 2 ** 53 - 1));
    await assert.rejects(old.call("DEL", key), StaleError);
    await assert.rejects(old.eval("redis.call('DEL', KEYS[1])", [key]), StaleError);
    await assert.rejects(redis.advance(client, lease(name, 1)), StaleError);
    assert.deepEqual(await client.mget(key, redis.markKey(name)), ["123", "9007199254740991"]);
  });

  test("names what is wrong with a client, a token or a mark", async (t) => {
    await assert.rejects(redis.advance(connect(t, { keyPrefix: "app:" }), lease("a", 1)), /keyPrefix/);
    await assert.rejects(redis.advance(new Cluster([], { lazyConnect: true, redisOptions: { keyPrefix: "app:" } }), lease("a", 1)), /keyPrefix/);
    const client = connect(t);
    await assert.rejects(redis.advance(client, lease("a", "7")), /fenceToken is '7'/);
    await client.set(redis.markKey("ts/bad"), "text");
    await assert.rejects(redis.advance(client, lease("ts/bad", 1)), /to the lease's latest token/);
  });
});

test("a name's braces stay out of its hash tag", () => {
  assert.equal(redis.markKey("{a}%"), "tenure:fence:{%7Ba%7D%25}");
});
