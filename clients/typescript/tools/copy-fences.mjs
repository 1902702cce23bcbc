// Copies the fences' SQL and Lua from the Go packages. A test fails while the copy is out of date.

import { readFileSync, writeFileSync } from "node:fs";

const lines = (name) => readFileSync(new URL(`../../../internal/client/fencescript/${name}`, import.meta.url), "utf8").split("\n");
const scripts = { postgres: lines("postgres.sql"), redisGuard: lines("guard.lua"), redisCommand: lines("command.lua") };
writeFileSync(new URL("../src/fence/scripts.json", import.meta.url), `${JSON.stringify(scripts, null, 2)}\n`);
