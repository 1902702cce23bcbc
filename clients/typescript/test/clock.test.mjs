import assert from "node:assert/strict";
import { test } from "node:test";

import { countingSuspend } from "../dist/clock.js";
import { Deadlines } from "../dist/core/deadlines.js";
import { World } from "./world.mjs";

test("the clock counts a suspend, and is as fine as the monotonic one", () => {
  let [awake, asleep] = [1000, 0];
  const now = countingSuspend(() => awake, () => Math.floor((awake + asleep) / 10) * 10);
  const start = now();
  awake += 3;
  assert.equal(now() - start, 3);
  [awake, asleep] = [awake + 7, 60_000];
  assert.equal(now() - start, 60_010);
});

test("deadlines give the earliest, whatever is added, moved and deleted", () => {
  const { random } = new World();
  const [heap, model] = [new Deadlines(), new Map()];
  for (let step = 0; step < 5000; step++) {
    const [item, at] = [Math.floor(random() * 40), random()];
    const deletes = random() < 0.4;
    for (const each of [heap, model]) {
      each[deletes ? "delete" : "set"](item, at);
    }
    assert.equal(heap.first?.at ?? Infinity, Math.min(...model.values()));
  }
});
