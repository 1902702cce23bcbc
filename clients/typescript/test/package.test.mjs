// Installs the package as its README says, outside the checkout, and uses it there.

import assert from "node:assert/strict";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { test } from "node:test";

import { startServer } from "tenure-lease/testing";

import { needs, packageDir, run, scratch } from "./programs.mjs";

const read = (name) => readFileSync(join(packageDir, name), "utf8");

test("the lock files name no download address", () => {
  assert.doesNotMatch(read("package-lock.json") + read("../../package-lock.json"), /"resolved"/);
});

test("the package", needs("TENURE_BINARY"), async (t) => {
  const server = await startServer();
  t.after(() => server.stop());
  const dir = scratch(t);
  const clone = join(dir, "clone");
  cpSync(packageDir, clone, { recursive: true, filter: (path) => !["node_modules", "dist"].includes(basename(path)) });
  const npm = (cwd, ...args) => run("npm", [...args, "--prefer-offline", "--no-audit", "--no-fund", "--no-update-notifier"], { cwd });
  const node = (cwd, ...args) => run(process.execPath, args, { cwd, env: { TENURE_ENDPOINTS: server.endpoint } });
  const example = /```js\n(.*?)```/s.exec(read("README.md"))[1];

  async function install(name, source) {
    const app = join(dir, name);
    mkdirSync(app);
    writeFileSync(join(app, "package.json"), "{}");
    writeFileSync(join(app, "example.mjs"), example);
    await npm(app, "install", source);
    assert.match(await node(app, "example.mjs"), /^billing is mine, with token \d+\n$/);
    return app;
  }

  await t.test("installs from a fresh clone", () => install("linked", clone));

  await t.test("installs from npm pack, for import, require and strict TypeScript", async () => {
    const app = await install("packed", join(clone, (await npm(clone, "pack", "--silent")).trim()));
    const both = `
      for (const part of ["postgres", "redis", "testing"]) require("tenure-lease/" + part);
      import("tenure-lease").then(({ LostError }) => console.log(LostError === require("tenure-lease").LostError));`;
    assert.equal(await node(app, "-e", both), "true\n");

    const typed = `
      import { Client } from "tenure-lease";
      export { startServer } from "tenure-lease/testing";
      export const token: Promise<number> = new Client().hold({ name: "a", ttlMs: 1000 }, (lease) => lease.token);
      // @ts-expect-error
      void new Client().acquire({ name: "a", ttl: 10 });`;
    writeFileSync(join(app, "typed.mts"), typed);
    writeFileSync(join(app, "typed.cts"), typed);
    const tsc = join(packageDir, "node_modules/typescript/bin/tsc");
    await node(app, tsc, "--strict", "--noEmit", "--skipDefaultLibCheck", "--module", "nodenext", "--target", "es2022", "typed.mts", "typed.cts");
  });
});
