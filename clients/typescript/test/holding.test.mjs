// A held lease, in virtual time.

import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { test } from "node:test";

import { ClosedError, LostError, UnavailableError, YieldError } from "tenure-lease";

import { refusal, untilStopped, World } from "./world.mjs";

const claim = { name: "a", ttlMs: 10_000 };
const silence = () => ({ outMs: Infinity });

async function holding(more = {}, network = () => undefined) {
  const world = new World();
  const client = world.client();
  await world.until(client.hold({ ...claim, name: "greets the nodes" }, () => undefined));
  Object.assign(world, { calls: [], network });
  return { world, client, lease: await world.until(client.acquire({ ...claim, ...more })) };
}

test("a lease counts from the send of its grant, and of each renewal", async () => {
  const { world, lease } = await holding({}, () => ({ backMs: 400 }));
  assert.equal(world.now + lease.remainingMs, world.sent("Acquire")[0].at + 9000);
  await world.run(3500);
  assert.equal(world.now + lease.remainingMs, world.sent("RenewMany")[0].at + 9000);
});

test("an unrenewed lease is lost at 0.75 TTL, and a late reply revives nothing", async () => {
  const { world, client, lease } = await holding();
  await world.until(client.acquire({ name: "keeps the calls open", ttlMs: 600_000 }));
  let abortedAt;
  lease.signal.addEventListener("abort", () => (abortedAt = world.now));
  world.network = () => ({ backMs: 5000 });
  await world.run(9000);
  assert.equal(Math.round(abortedAt - world.sent("Acquire")[0].at), 7500);
  assert.ok(world.current("a"), "the server did renew it");
  assert.equal(lease.held, false);
  assert.equal(lease.remainingMs, 0);
  assert.equal(lease.signal.reason.reason, "unrenewed");
});

for (const [check, isLost] of Object.entries({
  held: (lease) => !lease.held,
  "signal.aborted": (_, signal) => signal.aborted,
  "signal.reason": (_, signal) => signal.reason instanceof LostError,
  "signal.throwIfAborted": (_, signal) => assert.throws(() => signal.throwIfAborted(), LostError) ?? true,
  throwIfLost: (lease) => assert.throws(() => lease.throwIfLost(), LostError) ?? true,
})) {
  test(`${check} sees a loss before any timer has run`, async () => {
    const { world, lease } = await holding();
    const { signal } = lease;
    world.now += 7500;
    assert.ok(isLost(lease, signal));
  });
}

test("a nested hold's signal sees the outer lease's loss before any timer has run", async () => {
  const { world, client, lease: outer } = await holding();
  const reason = await world.until(client.hold({ name: "inner", ttlMs: 60_000, signal: outer.signal }, ({ signal }) => {
    world.now += 7500;
    return signal.aborted && signal.reason;
  }));
  assert.match(String(reason), /lost the lease on a:/);
});

test("a nested hold that an outer lease's loss cuts short is no success", async () => {
  const { world, client, lease: outer } = await holding();
  world.leases.delete("a");
  const inner = client.hold({ ...claim, name: "inner", cooldownMs: 60_000, signal: outer.signal }, untilStopped);
  await assert.rejects(world.until(inner), /lost the lease on a:/);
  assert.equal(world.sent("Release")[0].body.outcome, "failed");
});

test("calls that are out while the event loop is blocked are tried again", async () => {
  const { world, client } = await holding();
  world.Get = () => ({ json: {} });
  world.network = () => world.now < 15_000 && silence();
  const calls = Promise.all([client.get("b"), client.tryHold({ ...claim, name: "b" }, () => "done")]);
  await world.run(1);
  world.now += 15_000;
  assert.equal((await world.until(calls))[1], "done");
});

test("work that blocks past its lease does not count as a success", async () => {
  const world = new World();
  await assert.rejects(world.until(world.client().hold({ ...claim, cooldownMs: 60_000 }, () => (world.now += 8000))), LostError);
  await world.run(10);
  assert.deepEqual(world.sent("Release").map(({ body }) => body), [{ name: "a", token: 1 }]);
});

test("a lost lease is released only when its work has stopped, whose error is the cause", async () => {
  const world = new World();
  const cause = new Error("cleaning up failed");
  const held = world.client().hold(claim, async (lease) => {
    world.leases.delete("a");
    await untilStopped(lease);
    await world.sleep(1000);
    assert.equal(world.sent("Release").length, 0);
    throw cause;
  });
  await assert.rejects(world.until(held), { name: "LostError", reason: "ended", cause });
  await world.run(10);
  assert.equal(world.sent("Release").length, 1);
});

test("a lease of 3 s outlasts a frozen node and an election, whenever they come", async () => {
  for (let phase = 0; phase < 900; phase += 50) {
    const { world, lease } = await holding({ ttlMs: 3000 });
    await world.run(phase);
    const elected = world.now + 1100;
    world.network = ({ node }) => ({ outMs: node === "n1" ? Infinity : Math.max(elected - world.now, 1) });
    await world.run(6000);
    assert.ok(lease.held, `frozen after ${phase} ms`);
  }
});

test("a lease outlasts a proxy that gives nine renewals in a row to a frozen node", async () => {
  const { world, lease } = await holding();
  world.network = () => world.sent("RenewMany").length < 9 && silence();
  await world.run(12_000);
  assert.ok(lease.held);
});

test("renewals that are only slow are not hurried", async () => {
  const { world, lease } = await holding();
  world.network = () => ({ backMs: 1900 });
  await world.run(30_000);
  assert.ok(lease.held);
  const times = world.sent("RenewMany").map((call) => call.at);
  assert.ok(times.slice(1).every((at, i) => at - times[i] >= 500), `sent at ${times}`);
});

test("a refusal of the whole call, or a proxy's page, does not end a lease", async () => {
  for (const answer of [refusal("failed_precondition"), { status: 400, json: "<html>" }, { json: { outcomes: [] } }]) {
    const { world, lease } = await holding();
    world.network = () => world.now < 5000 && { answer };
    await world.run(12_000);
    assert.ok(lease.held);
  }
});

test("many leases share one timer, and few calls", async () => {
  const world = new World();
  const client = world.client();
  const leases = await world.until(Promise.all(Array.from({ length: 1100 }, (_, i) => client.acquire({ ...claim, name: `n${i}` }))));
  assert.equal(world.timers.size, 1);
  await world.run(10_000);
  assert.ok(leases.every((lease) => lease.held));
  assert.ok(world.sent("RenewMany").length < 40, `${world.sent("RenewMany").length} calls`);
  await world.until(Promise.all(leases.map((lease) => lease.release())));
  assert.equal(world.timers.size, 0);
});

test("a TTL that another has shortened counts from the reply that tells of it", async () => {
  const { world, lease } = await holding();
  Object.assign(world.current("a"), { ttl: "1s", revision: 1 });
  await world.run(20_000);
  assert.ok(lease.held);
  assert.ok(lease.remainingMs <= 900);
});

test("an update whose reply is lost is repeated with its revision, and the next has a greater one", async () => {
  const { world, lease } = await holding();
  world.network = ({ method }) => method === "Update" && world.sent("Update").length === 0 && { backMs: Infinity };
  await world.until(Promise.all([lease.update({ value: "x" }), lease.update({ ttlMs: 60_000 })]));
  assert.deepEqual(world.sent("Update").map(({ body }) => body.revision), [1, 1, 2]);
  assert.equal(world.now + lease.remainingMs, world.sent("Update")[2].at + 54_000);
});

test("lead runs its work again after a loss and after a yield", async () => {
  const world = new World();
  const reasons = [];
  const troubles = [() => world.leases.delete("a"), () => (world.current("a").yield = true)];
  const token = await world.until(world.client().lead({ ...claim, yield: true }, async (lease) => {
    if (troubles.shift()?.()) {
      await untilStopped(lease);
      reasons.push(lease.signal.reason.constructor);
    }
    return lease.token;
  }));
  assert.deepEqual([token, reasons], [3, [LostError, YieldError]]);
});

test("lead logs what its work throws after a loss", async () => {
  const world = new World();
  await world.until(world.client().lead(claim, async (lease) => {
    if (lease.token === 1) {
      world.leases.delete("a");
      await untilStopped(lease);
      throw new Error("cleaning up failed");
    }
  }));
  assert.match(world.logs.join("\n"), /^warn .*cleaning up failed$/m);
});

test("calls share one listener on a signal, and leave none", async () => {
  const world = new World();
  const client = world.client();
  const { signal } = new AbortController();
  const listeners = () => getEventListeners(signal, "abort").length;
  const counts = await world.until(Promise.all(["a", "b", "c"].map((name) => client.hold({ ...claim, name, signal }, listeners))));
  assert.deepEqual([counts, listeners()], [[1, 1, 1], 0]);
});

test("a claim's signal stops the work, and the lease is renewed until that has ended", async () => {
  const world = new World();
  const stop = new AbortController();
  const held = world.client().hold({ ...claim, signal: stop.signal }, async (lease) => {
    stop.abort(new Error("shutting down"));
    await world.sleep(30_000);
    assert.ok(lease.held);
    lease.signal.throwIfAborted();
  });
  await assert.rejects(world.until(held), { message: "shutting down" });
  assert.equal(world.current("a"), undefined);
});

test("a release that gets no answer fails a hold only if a success had to be recorded", async () => {
  const world = new World();
  world.network = ({ method }) => method === "Release" && silence();
  const client = world.client();
  assert.equal(await world.until(client.hold(claim, () => "done")), "done");
  await assert.rejects(world.until(client.hold({ ...claim, name: "b", cooldownMs: 3_600_000 }, () => "done")), UnavailableError);
});

test("abandoning and closing lose a lease without releasing it", async () => {
  const { world, client, lease } = await holding();
  await assert.rejects(world.until(client.hold({ ...claim, name: "b" }, (other) => other.abandon())), { reason: "abandoned" });
  await world.until(client.close());
  assert.equal(lease.signal.reason.reason, "closed");
  assert.deepEqual([world.sent("Release"), world.timers.size], [[], 0]);
  await assert.rejects(client.acquire(claim), ClosedError);
});

test("under random faults, pauses and a slewed clock, no holder believes in more time than it has", async () => {
  let beliefs = 0;
  let losses = 0;
  for (let seed = 1; seed <= 20; seed++) {
    const world = new World(seed);
    const delay = () => [Infinity, 2000 * world.random(), 300 * world.random()][Math.floor(world.random() * 12)] ?? 1;
    world.network = () => ({ outMs: delay(), backMs: delay() });
    const wrong = [];
    const clients = [1, 1 - 0.083, 1.05].map((rate) => [world.client({ rate }), rate]);
    const leading = clients.map(async ([client, rate]) => {
      for (;;) {
        await client.lead({ name: "a", ttlMs: 1000 }, async (lease) => {
          while (lease.held && world.random() > 0.02) {
            const truth = world.current("a");
            beliefs++;
            if (truth?.token !== lease.token || world.now + lease.remainingMs / rate > truth.until) {
              wrong.push(world.now);
            }
            if (world.random() < 0.03) {
              lease.update({ ttlMs: 500 + Math.floor(world.random() * 3000) }).catch(() => undefined);
            }
            await world.sleep(50);
            world.now += world.random() < 0.02 ? 1500 * world.random() : 0;
          }
          losses += lease.held ? 0 : 1;
        });
      }
    }).map((forever) => assert.rejects(forever, ClosedError));
    await world.run(30_000);
    await world.until(Promise.all([...clients.map(([client]) => client.close()), ...leading]));
    assert.deepEqual(wrong, [], `seed ${seed}`);
  }
  assert.ok(beliefs > 1000 && losses > 20, `${beliefs} beliefs and ${losses} losses`);
});
