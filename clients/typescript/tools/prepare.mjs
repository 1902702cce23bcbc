// Builds the package for npm. To pack a fresh clone, or install from one, npm runs this
// without the compiler having been installed.

import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";

const compiler = "node_modules/typescript/bin/tsc";
const node = (...args) => execFileSync(process.execPath, args, { stdio: ["ignore", process.stderr, process.stderr] });

if (!existsSync(compiler)) {
  // The flags undo those of the outer command, which npm passes down.
  node(process.env.npm_execpath, "ci", "--prefix=.", "--global=false", "--dry-run=false", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund");
}
node(compiler, "--noCheck"); // `npm run build` checks the types.
