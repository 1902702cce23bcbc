// Scheduled jobs against a real node.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";

import { InvalidError, SettledError } from "tenure-lease";
import { startServer } from "tenure-lease/testing";

import { needs } from "./programs.mjs";

const ttlMs = 60_000;
const midnight = new Date(Date.now() - 86_400_000).setUTCHours(0, 0, 0, 0);
const fail = () => assert.fail("it failed");

describe("a job", { ...needs("TENURE_BINARY"), concurrency: true }, () => {
  let server;
  before(async () => (server = await startServer()));
  after(() => server.stop());

  const settled = (why) => (error) => error instanceof SettledError && error.settled.why === why;

  test("succeeds once for each time", async () => {
    const at = new Date(midnight + 1_800_000);
    const claim = { name: "once", ttlMs, schedule: { expression: "30 9 * * *", timeZone: "Asia/Tokyo", at } };
    await assert.rejects(server.client.hold(claim, fail), /it failed/);
    assert.deepEqual(await server.client.hold(claim, (lease) => lease.scheduledAt), at);
    await assert.rejects(server.client.hold(claim, fail), settled("succeeded"));
  });

  test("uses up its retries", async () => {
    const claim = { name: "retried", ttlMs, schedule: { expression: "@daily", retries: 0, at: new Date(midnight) } };
    await assert.rejects(server.client.hold(claim, fail), /it failed/);
    await assert.rejects(server.client.hold(claim, fail), settled("exhausted"));
  });

  test("ends at once if its schedule is wrong", async () => {
    await assert.rejects(server.client.runJob({ name: "wrong", ttlMs, schedule: "61 * * * *", onError: assert.ifError }, fail), InvalidError);
  });

  test("on two hosts runs no time twice", async () => {
    const stop = new AbortController();
    const times = [];
    const job = { name: "shared", ttlMs, schedule: "* * * * * *", signal: stop.signal, onError: assert.ifError };
    const work = ({ scheduledAt }) => times.push(scheduledAt.getTime()) === 3 && stop.abort();
    await Promise.all([server.client, server.newClient()].map((client) => assert.rejects(client.runJob(job, work), { name: "AbortError" })));
    assert.ok(times[0] < times[1] && times[1] < times[2], String(times));
  });
});
