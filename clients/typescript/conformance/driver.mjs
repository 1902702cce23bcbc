// Lets the conformance suite drive this client. docs/conformance.md has the protocol.

import { createInterface } from "node:readline";

import * as tenure from "tenure-lease";

const ERRORS = [
  [tenure.HeldError, "held"],
  [tenure.CooldownError, "cooldown"],
  [tenure.SettledError, "settled"],
  [tenure.LostError, "lost"],
  [tenure.UnavailableError, "unavailable"],
  [tenure.InvalidError, "invalid"],
  [tenure.DeniedError, "denied"],
];

const client = new tenure.Client();
/** By id: the latest lease, and how to end its work. */
const works = new Map();

function print(event) {
  process.stdout.write(`${JSON.stringify(event)}\n`);
}

function work(id, endsOnLoss) {
  return (lease) =>
    new Promise((resolve, reject) => {
      const finish = (failed) => {
        lease.signal.removeEventListener("abort", lost);
        (failed ? reject : resolve)(failed ? new Error("the work failed") : undefined);
      };
      const lost = () => {
        print({ id, event: "lost" });
        if (endsOnLoss) {
          resolve();
        }
      };
      works.set(id, { lease, finish });
      print({ id, event: "held", name: lease.name, token: lease.token });
      if (lease.signal.aborted) {
        lost();
      } else {
        lease.signal.addEventListener("abort", lost);
      }
    });
}

/** Each of these ends with `done`, and the fields that it returns. */
const calls = {
  hold: ({ id, waitMs, ...claim }) => client.hold({ ...claim, maxWaitMs: waitMs }, work(id, false)),
  lead: ({ id, ...claim }) => client.lead(claim, work(id, true)),
  async get({ name }) {
    const { lease } = await client.get(name);
    return lease && { token: lease.token, holder: lease.holder, value: lease.value };
  },
  async list({ prefix }) {
    const names = [];
    for await (const { name } of client.list({ prefix })) {
      names.push(name);
    }
    return { names };
  },
  async watch({ id, prefix = "" }) {
    for await (const { kind, name } of client.watch({ prefix })) {
      print({ id, event: "change", kind, name });
    }
  },
};

async function report(id, event, call) {
  try {
    print({ id, event, ...(await call) });
  } catch (error) {
    print({ id, event, error: ERRORS.find(([type]) => error instanceof type)?.[1] ?? "failed", message: error.message });
  }
}

function obey({ op, ...command }) {
  const { id, failed, value, ttlMs } = command;
  const { lease, finish } = works.get(id) ?? {};
  if (op === "ask") {
    print({ id, event: "state", remainingMs: lease.remainingMs, lost: !lease.held, yieldRequested: lease.yieldRequested });
  } else if (op === "update") {
    void report(id, "updated", lease.update({ value, ttlMs }));
  } else if (op === "finish") {
    finish(failed);
  } else {
    void report(id, "done", calls[op](command));
  }
}

print({ event: "ready" });
for await (const line of createInterface({ input: process.stdin })) {
  obey(JSON.parse(line));
}
await client.close();
