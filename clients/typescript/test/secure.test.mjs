// TLS and keys against a real node.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Client } from "tenure-lease";

import { eventually, needs, run, scratch } from "./programs.mjs";

const key = "an-admin-key-for-the-tests-0123456789";
const logger = { debug() {}, info() {}, warn() {} };

test("TLS and keys", needs("TENURE_BINARY"), async (t) => {
  let node;
  t.after(() => node?.kill("SIGKILL") && once(node, "close"));
  const dir = scratch(t);
  const file = (name) => join(dir, name);
  await run(process.env.TENURE_BINARY, ["certs", file("ours"), "localhost"]);
  await run(process.env.TENURE_BINARY, ["certs", file("theirs"), "localhost"]);
  writeFileSync(file("admin.key"), key);
  const flags = { data: "data", "admin-key-file": "admin.key", "tls-ca": "ours/ca.crt", "tls-cert": "ours/localhost.crt", "tls-key": "ours/localhost.key" };
  node = spawn(process.env.TENURE_BINARY, ["serve", "--listen=127.0.0.1:0", ...Object.entries(flags).map(([flag, name]) => `--${flag}=${file(name)}`)], { env: {} });
  let log = "";
  node.stderr.on("data", (text) => (log += text));
  const port = () => /listening.*endpoint=\S+:(\d+)\D/.exec(log)?.[1];
  await eventually(() => port() ?? (node.exitCode !== null && assert.fail(log)));

  const tls = { caFile: file("ours/ca.crt") };
  const connect = (options) => new Client({ endpoints: `localhost:${port()}`, env: {}, logger, ...options });
  const hold = (client) => client.hold({ name: "a", ttlMs: 60_000 }, () => "held");

  await t.test("from arguments", async () => {
    assert.equal(await hold(connect({ key, tls: { ca: readFileSync(tls.caFile) } })), "held");
  });

  await t.test("from the variables, with a key that Notepad saved", async () => {
    writeFileSync(file("typed.key"), `\ufeff${key}\r\n`);
    assert.equal(await hold(connect({ env: { TENURE_KEY_FILE: file("typed.key"), TENURE_TLS_CA: tls.caFile } })), "held");
  });

  await t.test("from files that are replaced", async () => {
    writeFileSync(file("changing.key"), "not-yet-the-key");
    writeFileSync(file("changing.crt"), readFileSync(file("theirs/ca.crt")));
    const client = connect({ keyFile: file("changing.key"), tls: { caFile: file("changing.crt") } });
    await assert.rejects(hold(client), { name: "DeniedError" });
    writeFileSync(file("changing.key"), key);
    writeFileSync(file("changing.crt"), readFileSync(tls.caFile));
    await eventually(() => hold(client).catch(() => false));
  });

  for (const [mistake, options, message] of [
    ["a wrong key", { key: "wrong", tls }, /key/],
    ["no key", { tls }, /key/],
    ["another authority", { key, tls: { caFile: file("theirs/ca.crt") } }, /certificate is not accepted/],
    ["no TLS", { key }, /wants TLS/],
  ]) {
    await t.test(`${mistake} is named`, () => assert.rejects(hold(connect(options)), { name: "DeniedError", message }));
  }
});
