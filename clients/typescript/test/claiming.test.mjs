// Getting a lease, and choosing a node, in virtual time.

import assert from "node:assert/strict";
import { test } from "node:test";

import { HeldError, InvalidError, UnavailableError } from "tenure-lease";

import { refusal, World } from "./world.mjs";

const claim = { name: "a", ttlMs: 10_000 };
const down = () => ({ fault: { kind: "unreachable", message: "connection refused", unsent: true } });

function taken(until) {
  const world = new World();
  world.leases.set("a", { name: "a", token: 99, ttl: "10s", holder: "other", requestId: "theirs", until });
  return world;
}

test("a grant whose reply is lost is asked for again by its id, which the release then names", async () => {
  const world = new World();
  world.network = ({ node, method }) => node === "n1" && method === "Acquire" && { backMs: Infinity };
  await world.until(world.client().hold(claim, () => undefined));
  assert.deepEqual(world.sent("Acquire").map(({ node, body }) => [node, body.requestId]), [["n1", "id1"], ["n2", "id1"]]);
  assert.deepEqual(world.sent("Release")[0].body, { name: "a", token: 1, requestId: "id1", outcome: "succeeded" });
});

test("a grant that comes late is renewed before it is used", async () => {
  const world = new World();
  world.network = ({ method }) => method === "Acquire" && { backMs: 400 };
  const lease = await world.until(world.client().acquire({ name: "a", ttlMs: 1000 }));
  assert.equal(world.now + lease.remainingMs, world.sent("Renew")[0].at + 900);
});

test("a claim that is aborted is withdrawn", async () => {
  const world = new World();
  const stop = new AbortController();
  world.network = ({ method }) => method === "Acquire" && { backMs: Infinity };
  const acquiring = world.client().acquire({ ...claim, signal: stop.signal });
  await world.run(100);
  assert.ok(world.current("a"));
  stop.abort();
  await assert.rejects(acquiring, { name: "AbortError" });
  await world.run(10);
  assert.equal(world.current("a"), undefined);
});

test("a bounded wait ends on time, and says who holds the name", async () => {
  const world = taken(Infinity);
  const inTheWay = [];
  const acquiring = world.client().acquire({ ...claim, maxWaitMs: 5000, onWait: ({ holder }) => inTheWay.push(holder) });
  await assert.rejects(world.until(acquiring), (error) => error instanceof HeldError && error.by.token === 99);
  assert.ok(world.now >= 5000 && world.now < 5100, `after ${world.now} ms`);
  assert.deepEqual(inTheWay, ["other"]);
});

test("a claim in line outlasts an outage, in short calls that keep its place", async () => {
  const world = taken(50_000);
  world.network = () => world.now > 1000 && world.now < 45_000 && down();
  await world.until(world.client().acquire(claim));
  const { body, at } = world.sent("Acquire").at(-1);
  assert.deepEqual([body.requestId, body.wait, body.keepPlace], ["id1", "3.000s", true]);
  assert.ok(Math.abs(parseFloat(body.waited) * 1000 - at) <= 1);
  assert.ok(world.calls.length < 400, `${world.calls.length} calls`);
});

test("a node that is behind refuses a new claim, but does not drop one that is in line", async () => {
  const world = taken(5000);
  world.network = ({ node, method }) => world.now > 1000 && node === "n1" && method === "Acquire" && { answer: refusal("unimplemented") };
  await world.until(world.client().acquire({ ...claim, priority: 1 }));
  assert.deepEqual(world.sent("Acquire").slice(-2).map(({ node, body }) => [node, body.requestId]), [["n1", "id1"], ["n2", "id1"]]);
  await assert.rejects(world.until(world.client().acquire({ ...claim, priority: 1 })), { name: "UnsupportedError" });
});

test("with no node to answer, a claim gives up after 10 s and names each", async () => {
  const world = new World();
  world.network = down;
  const acquiring = world.client().acquire(claim);
  await assert.rejects(world.until(acquiring), (error) => error instanceof UnavailableError && /n1:7420.*n2:7420.*n3:7420: connection refused/.test(error.message));
  assert.ok(world.now >= 10_000 && world.now < 10_500, `after ${world.now} ms`);
});

test("lead outlasts an outage that it starts in, and warns of it once", async () => {
  const world = new World();
  world.network = () => world.now < 35_000 && down();
  assert.equal(await world.until(world.client().lead(claim, () => "led")), "led");
  assert.deepEqual(world.logs.flatMap((line) => line.match(/^warn .*?: no server/) ?? []), ["warn tenure: still trying for a: no server"]);
});

test("endpoints of two clusters are refused before any claim", async () => {
  const world = new World();
  world.network = ({ node }) => node === "n3" && { backMs: 100, headers: { "tenure-cluster": "c2" } };
  await assert.rejects(world.until(world.client().acquire(claim)), (error) => error instanceof InvalidError && /different clusters/.test(error.message));
  assert.deepEqual(world.sent("Acquire"), []);
});

test("a holder believes nothing that a second cluster says", async () => {
  const world = new World();
  const lease = await world.until(world.client().acquire(claim));
  world.network = () => ({ headers: { "tenure-cluster": "c2" } });
  await world.run(8000);
  assert.equal(lease.held, false);
  assert.match(world.logs[0], /^warn .*answers for cluster "c2"/);
});

for (const [trouble, fate] of Object.entries({
  "is about to exit": { headers: { "tenure-draining": "true" } },
  "has no leader": { answer: refusal("unavailable") },
  "is too old for a field": { answer: refusal("invalid_argument", {}, 'unmarshal message: proto: (line 1:2): unknown field "shared"') },
})) {
  test(`calls leave a node that ${trouble}`, async () => {
    const world = new World();
    world.network = ({ node, method }) => node === "n1" && method === "Acquire" && fate;
    await world.until(world.client().hold(claim, () => undefined));
    assert.equal(world.sent("Release")[0].node, "n2");
  });
}

test("a job sleeps by the server's clock, and pauses longer after each failure", async () => {
  const world = new World();
  const serverAheadMs = 3_600_000;
  const stop = new AbortController();
  const settled = { why: "succeeded", nextAt: new Date(serverAheadMs + 30_000) };
  world.network = ({ method }) => ({
    headers: { "tenure-hlc": String(Math.floor(serverAheadMs + world.now) * 1000) },
    answer: method === "Acquire" && world.now < 30_000 ? refusal("already_exists", { settled }) : undefined,
  });
  const starts = [];
  const onError = () => starts.length === 3 && stop.abort();
  const job = world.client().runJob({ ...claim, schedule: { expression: "@hourly", retries: 5 }, signal: stop.signal, onError }, () => {
    starts.push(world.now);
    throw new Error("it failed");
  });
  await assert.rejects(world.until(job), { name: "AbortError" });
  const gaps = starts.map((at, i) => Math.round((at - (starts[i - 1] ?? 0)) / 1000));
  assert.deepEqual([gaps, world.sent("Acquire").length], [[30, 1, 2], 4]);
  assert.deepEqual(world.sent("Release").map(({ body }) => body.outcome), ["failed", "failed", "failed"]);
});

test("a job does not start before its time, although a server would grant that early", async () => {
  for (const at of [30_000, 100_000, 250_000]) {
    const world = new World();
    const answer = refusal("already_exists", { settled: { why: "succeeded", nextAt: new Date(at) } });
    world.network = ({ method }) => method === "Acquire" && world.now < at - 60_000 && { answer };
    world.due = () => new Date(at);
    const stop = new AbortController();
    const job = world.client().runJob({ ...claim, schedule: "@daily", signal: stop.signal }, () => stop.abort(Math.floor(world.now / 1000)));
    const ended = job.catch((startedAt) => startedAt);
    await world.run(at);
    assert.equal(await world.until(ended), at / 1000);
  }
});

test("a job with no retries leaves a time at which it has failed", async () => {
  const world = new World();
  const period = 90_000;
  const latest = () => Math.floor(world.now / period) * period;
  world.due = () => new Date(latest());
  world.Jobs = () => ({ json: { jobs: [{ nextAt: new Date(latest() + period) }] } });
  const starts = [];
  const job = world.client().runJob({ ...claim, schedule: "@every 90s", onError: (error) => starts.length === 2 && assert.ifError(error) }, () => {
    starts.push(Math.round(world.now / 1000));
    throw new Error("it failed");
  });
  await assert.rejects(world.until(job), /it failed/);
  assert.deepEqual(starts, [0, 90]);
});
