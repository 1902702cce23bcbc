// Uses redlock as programs_test.go tells it to.
import { createInterface } from "node:readline";
import Redis from "ioredis";

const [version, host, port] = process.argv.slice(2);
const { default: Redlock, ResourceLockedError } = await import(`redlock${version}`);
const client = new Redis({ host, port: Number(port) });
client.on("error", (error) => console.error(error.message));

// Redlock rejects alike when a lock is another's and when a call fails. Only its events tell which.
let failure;
const [once, patient] = [0, -1].map((retryCount) =>
  new Redlock([client], { retryCount }).on(version === "4" ? "clientError" : "error", (error) => {
    if (version === "4" || !(error instanceof ResourceLockedError)) failure = error;
  }),
);
const locks = new Map();

async function perform(operation, name, ttl) {
  const lock = locks.get(name);
  if (operation === "release") await (version === "4" ? lock.unlock() : once.release(lock));
  else if (operation === "extend") locks.set(name, await lock.extend(ttl));
  else locks.set(name, await (operation === "wait" ? patient : once).acquire([name], ttl));
}

for await (const line of createInterface({ input: process.stdin })) {
  const [operation, name, ttl] = line.split(" ");
  failure = undefined;
  try {
    await perform(operation, name, Number(ttl));
    console.log("yes");
  } catch (error) {
    const refused = !failure && ["LockError", "ExecutionError"].includes(error.name);
    console.log(refused ? "no" : JSON.stringify(String(failure ?? error)));
  }
}
client.disconnect();
