// Measures the TypeScript client for clients.go. Arguments: address, holds, leases, seconds.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readdirSync } from "node:fs";
import { Agent, request } from "node:http";
import { setTimeout } from "node:timers/promises";

import { Client } from "../../clients/typescript/dist/index.js";

const address = process.argv[2];
const [holds, leases, seconds] = process.argv.slice(3).map(Number);
const client = new Client({ endpoints: address });
const agent = new Agent({ keepAlive: true });

function call(method, body) {
  return new Promise((resolve, reject) => {
    const options = { agent, method: "POST", headers: { "content-type": "application/json" } };
    request(`http://${address}/tenure.v1.LeaseService/${method}`, options, (response) => {
      let text = "";
      response.on("data", (chunk) => (text += chunk)).on("end", () => resolve(JSON.parse(text)));
    }).on("error", reject).end(JSON.stringify(body));
  });
}

async function bare() {
  const { lease } = await call("Acquire", { name: "bare", ttl: "10s", holder: "bench", requestId: randomUUID() });
  assert.ok((await call("Release", { name: "bare", token: lease.token })).released);
}

async function timed(operation) {
  const began = performance.now();
  await operation();
  return performance.now() - began;
}

const median = (times) => times.sort((a, b) => a - b)[times.length >> 1];

const [holdTimes, bareTimes] = [[], []];
for (let i = 0; i < holds; i++) {
  holdTimes.push(await timed(() => client.hold({ name: "hold", ttlMs: 10_000 }, () => undefined)));
  bareTimes.push(await timed(bare));
}

const held = await Promise.all(Array.from({ length: leases }, (_, i) => client.acquire({ name: `kept/${i}`, ttlMs: 10_000 })));
const before = process.cpuUsage();
const elapsedMs = await timed(() => setTimeout(seconds * 1000));
const { user, system } = process.cpuUsage(before);
held.forEach((lease) => lease.throwIfLost());

console.log(JSON.stringify({
  holdMs: median(holdTimes),
  bareMs: median(bareTimes),
  coreShare: (user + system) / 1000 / elapsedMs,
  threads: readdirSync("/proc/self/task").length,
  timers: process.getActiveResourcesInfo().filter((kind) => kind === "Timeout").length,
}));
await client.close();
