// What people type, and what they are told when it is wrong.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Client } from "tenure-lease";

import { readOptions } from "../dist/options.js";
import { World } from "./world.mjs";

test("endpoints are read as people type them", () => {
  for (const [typed, want] of [
    ["", "127.0.0.1:7420"],
    [" N1:7410, n2 ,\r\n", "n1:7410 n2:7420"],
    ["n1 n1:7420", "n1:7420"],
    [":7430", "127.0.0.1:7430"],
    ["HTTP://n1:80/", "n1:80"],
    ["https://lb.example", "tls lb.example:443"],
    ["::1,[::2]:1", "[::1]:7420 [::2]:1"],
  ]) {
    const { endpoints } = readOptions({ env: { TENURE_ENDPOINTS: typed } });
    assert.equal(endpoints.map(({ secure, authority }) => `${secure ? "tls " : ""}${authority}`).join(" "), want);
  }
});

test("tls may be false, which does not turn it off for an https URL", () => {
  const { endpoints } = readOptions({ env: {}, tls: false, endpoints: ["n1", new URL("https://n2")] });
  assert.deepEqual(endpoints.map(({ secure }) => secure), [false, true]);
});

test("a wrong setting is named, and no secret is shown", () => {
  for (const [options, message] of [
    [["n1:7420"], /options must be an object, whose fields are endpoints/],
    [{ endpoint: "n1" }, /"endpoint" is not a field/],
    [{ endpoints: [] }, /endpoints is empty/],
    [{ endpoints: [{ host: "n1", port: 7420 }] }, /an array of strings/],
    [{ endpoints: ["n1", undefined] }, /an array of strings/],
    [{ env: null }, /env must be an object/],
    [{ endpoints: "7420" }, /has no host/],
    [{ endpoints: "n1:74200" }, /port from 1 to 65535/],
    [{ endpoints: "grpc://n1" }, /unknown scheme/],
    [{ endpoints: "https://me:secret@n1" }, /"https:\/\/\.\.\.@n1" has more than/],
    [{ endpoints: "http://n1", tls: true }, /is not encrypted/],
    [{ env: { TENURE_KEY_FILE: "secret" } }, /^TENURE_KEY_FILE: cannot read the file \(ENOENT\)$/],
    [{ key: "\n" }, /key: the access key is empty/],
    [{ key: "one\ntwo" }, /not one short line/],
    [{ tls: { ca: "ca.crt" } }, /no PEM certificate/],
    [{ tls: { cert: "x" } }, /give both or neither/],
    [{ logger: {} }, /debug, info and warn/],
  ]) {
    assert.throws(() => new Client(Array.isArray(options) ? options : { env: {}, ...options }), { name: "InvalidError", message });
  }
});

test("a wrong claim is refused before any call", async () => {
  const world = new World();
  const client = world.client();
  for (const [wrong, message] of [
    [{ name: "" }, /name is ''/],
    [{ name: "a#1" }, /ask for slots/],
    [{ name: "a\n" }, /control character/],
    [{ name: "é".repeat(257) }, /514 bytes long/],
    [{ ttlMs: 10 }, /milliseconds from 100/],
    [{ ttlMs: "10s" }, /ttlMs is '10s'/],
    [{ ttlMs: NaN }, /ttlMs is NaN/],
    [{ cooldown: 5000 }, /"cooldown" is not a field.*cooldownMs/],
    [{ slots: 1.5 }, /whole number from 1 to 1024/],
    [{ shared: true, slots: 2 }, /cannot be in one claim/],
    [{ graceMs: 900 }, /leave no time to renew/],
    [{ value: "\ud800" }, /surrogate/],
    [{ schedule: " " }, /@daily/],
  ]) {
    await assert.rejects(client.hold({ name: "a", ttlMs: 1000, ...wrong }, assert.fail), { name: "InvalidError", message });
  }
  await assert.rejects(client.hold({ name: "a", ttlMs: 1000 }), /work is undefined/);
  await assert.rejects(client.tryHold({ name: "a", ttlMs: 1000, maxWaitMs: 5000 }, assert.fail), /a try never waits/);
  await assert.rejects(client.tryAcquire({ name: "a", ttlMs: 1000, maxWaitMs: 5000 }), /a try never waits/);
  await assert.rejects(client.runJob({ name: "a", ttlMs: 1000 }, assert.fail), /needs a schedule/);
  await assert.rejects(client.watch({}).next(), /either a name or a prefix/);
  assert.deepEqual(world.calls, []);
});

test("another's text cannot forge a line of the log", () => {
  const lines = [];
  readOptions({ env: {}, logger: { debug() {}, info() {}, warn: (line) => lines.push(line) } }).log("warn", "a\nb\x1b[2J");
  assert.deepEqual(lines, ["tenure: a\\x0ab\\x1b[2J"]);
});
