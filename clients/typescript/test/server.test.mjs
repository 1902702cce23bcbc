// Each feature against a real node.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { after, before, describe, test } from "node:test";

import { CooldownError, HeldError, LostError } from "tenure-lease";
import { startServer } from "tenure-lease/testing";

import { eventually, needs, packageDir, run, scratch } from "./programs.mjs";

const ttlMs = 60_000;
const logger = { debug() {}, info() {}, warn() {} };

async function all(iterable) {
  const items = [];
  for await (const item of iterable) {
    items.push(item);
  }
  return items;
}

describe("with a node", { ...needs("TENURE_BINARY"), concurrency: true }, () => {
  let server, client;
  before(async () => {
    server = await startServer();
    client = server.newClient({ logger });
  });
  after(() => server.stop());

  test("hold, try, update, get and check", async () => {
    const name = 'héld "x" %20';
    const token = await client.hold({ name, ttlMs, holder: "me", value: "v" }, async (lease) => {
      await assert.rejects(client.tryHold({ name, ttlMs }, assert.fail), (error) => error instanceof HeldError && error.by.holder === "me");
      await lease.update({ value: "", ttlMs: 120_000 });
      const { lease: seen } = await client.get(name, { consistency: "index" });
      assert.deepEqual([seen.token, seen.value, seen.ttlMs, seen.revision], [lease.token, "", 120_000, 1]);
      return (await client.check(name, lease.token)).token;
    });
    await assert.rejects(client.check(name, token), LostError);
  });

  test("slots, and a list", async () => {
    const claim = { name: "pool/x", ttlMs, slots: 2 };
    const leases = [await client.tryAcquire(claim), await client.tryAcquire(claim)];
    await assert.rejects(client.tryAcquire(claim), HeldError);
    for (const found of [leases, await all(client.list({ prefix: "pool/" })), (await client.get("pool/x")).slots]) {
      assert.deepEqual(found.map(({ name }) => name), ["pool/x#0", "pool/x#1"]);
    }
  });

  test("readers share a fence token, and keep a writer waiting", async () => {
    const claim = { name: "table", ttlMs };
    const readers = [await client.acquire({ ...claim, shared: true }), await client.acquire({ ...claim, shared: true })];
    assert.equal(readers[0].fenceToken, readers[1].fenceToken);
    const writing = client.hold(claim, ({ token }) => token);
    await eventually(async () => (await client.get("table")).waiters.length === 1);
    await Promise.all(readers.map((reader) => reader.release()));
    assert.ok((await writing) > readers[1].token);
  });

  test("a holder is asked to yield to a higher priority", async () => {
    const lease = await client.acquire({ name: "gpu", ttlMs: 6000 });
    const urgent = client.hold({ name: "gpu", ttlMs, priority: 5 }, ({ token }) => token);
    await once(lease.yieldSignal, "abort");
    assert.ok(lease.held && lease.yieldRequested);
    await lease.release();
    assert.ok((await urgent) > lease.token);
  });

  test("only a success starts a cooldown", async () => {
    const claim = { name: "report", ttlMs, cooldownMs: 3_600_000 };
    await assert.rejects(client.hold(claim, () => assert.fail("it failed")), /it failed/);
    await (await client.acquire(claim))[Symbol.asyncDispose]();
    const token = await client.hold(claim, (lease) => lease.token);
    await assert.rejects(client.hold(claim, assert.fail), (error) => error instanceof CooldownError && error.cooldown.token === token);
  });

  test("a watch gives the present state, and then each change", async () => {
    const first = await client.acquire({ name: "w/a", ttlMs });
    const seen = [];
    for await (const { kind, name, end } of client.watch({ prefix: "w/" })) {
      seen.push([kind, name, end].join(" ").trim());
      if (kind === "synced") {
        await first.update({ value: "x" });
        await first.release();
      } else if (kind === "vacant") {
        break;
      }
    }
    assert.deepEqual(seen, ["present w/a", "synced", "updated w/a", "vacant w/a released"]);
  });

  test("the test server takes a lease away", async () => {
    const held = client.hold({ name: "taken", ttlMs: 6000 }, (lease) => Promise.all([server.lose("taken"), once(lease.signal, "abort")]));
    await assert.rejects(held, (error) => error instanceof LostError && error.reason !== "unrenewed");
  });

  test("a process exits without closing its client, but not while it holds a lease", async () => {
    const program = `
      const client = new (require("tenure-lease").Client)();
      client.acquire({ name: "exits", ttlMs: 60000 }).then((lease) => {
        setTimeout(() => lease.release().then(() => console.log(process.getActiveResourcesInfo().includes("Timeout"))), 100).unref();
      });`;
    // Idle connections last 25 s, so one that kept the process alive would pass this limit.
    const options = { cwd: packageDir, env: { TENURE_ENDPOINTS: server.endpoint }, timeout: 24_000 };
    assert.equal(await run(process.execPath, ["-e", program], options), "false\n");
  });
});

test("the test server has outages", needs("TENURE_BINARY"), async (t) => {
  const server = await startServer();
  t.after(() => server.stop());
  const client = server.newClient({ logger });
  const held = client.hold({ name: "a", ttlMs: 2000 }, (lease) => {
    server.startOutage();
    return once(lease.signal, "abort");
  });
  await assert.rejects(held, { reason: "unrenewed" });
  server.endOutage();
  assert.equal(await client.hold({ name: "a", ttlMs }, () => "again"), "again");
});

test("a test server ends with a process that is killed", needs("TENURE_BINARY"), async (t) => {
  const program = `require("tenure-lease/testing").startServer().then(({ endpoint }) => {
    require("node:fs").writeSync(1, endpoint);
    process.kill(process.pid, "SIGKILL");
  })`;
  const TMPDIR = scratch(t);
  const { stdout, signal } = spawnSync(process.execPath, ["-e", program], { cwd: packageDir, env: { ...process.env, TMPDIR } });
  assert.equal(signal, "SIGKILL");
  await eventually(() => readdirSync(TMPDIR).length === 0);
  await eventually(() => fetch(`http://${stdout}/readyz`).then(() => false, (error) => error.cause.code === "ECONNREFUSED"));
});

test("a test server that cannot start says why", async () => {
  await assert.rejects(startServer({ binary: "no-such-tenure" }), /ENOENT.*TENURE_BINARY/);
});
