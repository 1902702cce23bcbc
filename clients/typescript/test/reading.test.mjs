// Lists and watches, in virtual time.

import assert from "node:assert/strict";
import { test } from "node:test";

import { refusal, World } from "./world.mjs";

async function take(count, iterable) {
  const items = [];
  for await (const item of iterable) {
    if (items.push(item) === count) {
      break;
    }
  }
  return items;
}

test("a list goes on through an empty page", async () => {
  const world = new World();
  const pages = {
    "": { leases: [{ name: "a", token: "1" }], nextPageToken: "second" },
    second: { leases: [], nextPageToken: "third" },
    third: { leases: [{ name: "b", token: "2" }], nextPageToken: "" },
  };
  world.network = ({ method, body }) => method === "List" && { answer: { json: pages[body.pageToken] } };
  const leases = await world.until(take(Infinity, world.client().list()));
  assert.deepEqual(leases.map(({ name }) => name), ["a", "b"]);
});

test("a watch keeps its cursor through an outage, and passes over events that it does not know", async () => {
  const world = new World();
  const first = { json: { events: [{ kind: "synced" }], cursor: "c" } };
  const later = { json: { events: [{ kind: "invented" }, { kind: "vacant", name: "a", end: "expired" }], cursor: "d" } };
  world.network = ({ method, body }) => method === "Poll" && { answer: !body.cursor ? first : world.now < 30_000 ? refusal("unavailable") : later };
  const events = await world.until(take(2, world.client().watch({ name: "a" })));
  assert.deepEqual(events.map(({ kind }) => kind), ["synced", "vacant"]);
  assert.deepEqual(new Set(world.sent("Poll").map(({ body }) => body.cursor)), new Set([undefined, "c"]));
});
