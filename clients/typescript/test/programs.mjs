// What the tests with real processes need. clients/clients_test.go provides the servers.

import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

export const packageDir = fileURLToPath(new URL("..", import.meta.url));

/** Returns the options of a test that needs a variable. Without it the test is skipped, or fails if CI=true. */
export function needs(variable) {
  if (!process.env[variable] && process.env.CI === "true") {
    throw new Error(`${variable} is not set`);
  }
  return { timeout: 300_000, skip: !process.env[variable] && `${variable} is not set: run go test ./clients -run TypeScript` };
}

export async function run(command, args, options) {
  try {
    return (await promisify(execFile)(command, args, { timeout: 280_000, ...options })).stdout;
  } catch (error) {
    throw new Error(`${error.message}${error.stdout}`, { cause: error });
  }
}

export function scratch(t) {
  const dir = mkdtempSync(join(tmpdir(), "tenure-client-"));
  t.after(() => rmSync(dir, { recursive: true, force: true, maxRetries: 3 }));
  return dir;
}

export async function eventually(done) {
  for (const limit = AbortSignal.timeout(60_000); !(await done()); await delay(10)) {
    limit.throwIfAborted();
  }
}
