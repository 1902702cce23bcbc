// A real node for a user's tests, in a process of its own.

import { spawn, type ChildProcess } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as delay } from "node:timers/promises";

import { Client } from "./client.js";
import type { Millis } from "./core/units.js";
import { InvalidError, messageOf, TenureError } from "./errors.js";
import type { ClientOptions } from "./options.js";
import { checkFields, checkType } from "./validate.js";

const START_LIMIT_MS: Millis = 60_000;

export interface ServerOptions {
  /** The `tenure` command. Unless set, `TENURE_BINARY`, or else the one on the PATH. */
  binary?: string | undefined;
}

/** A node with no leases, on a free loopback port. It does not keep the process alive, and ends with it. */
export interface TestServer {
  /** For code that makes its own client. */
  readonly endpoint: string;
  readonly client: Client;
  /** Returns another client, which ignores the `TENURE_` variables and is closed with the server. */
  newClient(options?: Omit<ClientOptions, "endpoints">): Client;
  /** Takes a name from its holder or its readers, as if they had been paused. They find out at their next renewal. */
  lose(name: string): Promise<void>;
  /** Freezes the node, so that no call is answered. It does not work on Windows. */
  startOutage(): void;
  endOutage(): void;
  /** Closes the clients, ends the node and removes its data. */
  stop(): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

/** Starts a node, and waits until it serves. */
export async function startServer(options: ServerOptions = {}): Promise<TestServer> {
  checkFields("a server's options", options, ["binary"]);
  checkType("binary", options.binary, "string");
  const node = new NodeProcess(options.binary ?? (process.env.TENURE_BINARY || "tenure"));
  try {
    return new Server(node, await node.ready());
  } catch (error) {
    await node.stop();
    throw error;
  }
}

class Server implements TestServer {
  readonly client: Client;
  readonly #node: NodeProcess;
  readonly #clients: Client[] = [];

  constructor(
    node: NodeProcess,
    readonly endpoint: string,
  ) {
    this.#node = node;
    this.client = this.newClient();
  }

  newClient(options: Omit<ClientOptions, "endpoints"> = {}): Client {
    const client = new Client({ env: {}, ...options, endpoints: this.endpoint });
    this.#clients.push(client);
    return client;
  }

  async lose(name: string): Promise<void> {
    const { lease, readers } = await this.client.get(name);
    if (!lease) {
      throw new InvalidError(`nobody holds ${JSON.stringify(name)}`);
    }
    for (const { token } of readers.length > 0 ? readers : [lease]) {
      const response = await fetch(`http://${this.endpoint}/tenure.v1.LeaseService/Revoke`, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify({ name, token, force: true, reason: "the test took it" }),
      });
      const body = await response.text();
      if (!response.ok) {
        throw new TenureError(`cannot take ${JSON.stringify(name)}: ${body}`);
      }
    }
  }

  startOutage(): void {
    this.#node.signal("SIGSTOP");
  }

  endOutage(): void {
    this.#node.signal("SIGCONT");
  }

  async stop(): Promise<void> {
    await Promise.all(this.#clients.map((client) => client.close()));
    await this.#node.stop();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }
}

/** A program that cleans up when its input ends, which is also when a test runner kills this process. */
const REAPER = `
  const [pid, data] = process.argv.slice(1);
  process.stdin.resume().on("close", () => {
    try {
      process.kill(Number(pid), "SIGKILL");
    } finally {
      require("node:fs").rmSync(data, { recursive: true, force: true, maxRetries: 3 });
    }
  });`;

class NodeProcess {
  readonly #data = mkdtempSync(join(tmpdir(), "tenure-test-"));
  readonly #child: ChildProcess;
  readonly #ended: Promise<unknown>;
  #address: string | undefined;
  #lastLine = "";
  #failure: string | undefined;

  constructor(binary: string) {
    // A node reads every flag from the environment too, where the tested program's settings may be.
    const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("TENURE_")));
    const args = ["serve", "--data", this.#data, "--listen", "127.0.0.1:0", "--log-format", "json"];
    const child = (this.#child = spawn(binary, args, { env, stdio: ["ignore", "ignore", "pipe"] }));
    const reaper = child.pid === undefined ? undefined : startReaper(child.pid, this.#data);
    child.on("exit", () => reaper?.kill("SIGKILL")); // The process id may now be another's.
    child.on("error", (error) => {
      this.#failure = `${messageOf(error)}: put tenure on the PATH with "go install ./cmd/tenure", or set TENURE_BINARY`;
    });
    this.#ended = new Promise((resolve) => child.on("close", resolve)).then(() => {
      this.#failure ??= `it exited: ${this.#lastLine}`;
      rmSync(this.#data, { recursive: true, force: true, maxRetries: 3 });
    });
    createInterface(child.stderr).on("line", (line) => {
      this.#lastLine = line;
      this.#address ??= /"msg":"listening".*"endpoint":"[^"]*?(127\.0\.0\.1:\d+)"/.exec(line)?.[1];
    });
    child.unref();
    if (child.stderr instanceof Socket) {
      child.stderr.unref();
    }
  }

  /** Returns the node's address. */
  async ready(): Promise<string> {
    const signal = AbortSignal.timeout(START_LIMIT_MS);
    while (this.#failure === undefined && !signal.aborted) {
      const address = this.#address;
      if (address !== undefined && (await isReady(address, signal))) {
        return address;
      }
      await delay(10);
    }
    throw new TenureError(`cannot start a node: ${this.#failure ?? `it is still not ready: ${this.#lastLine}`}`);
  }

  signal(signal: NodeJS.Signals): void {
    this.#child.kill(signal);
  }

  async stop(): Promise<void> {
    const keepAlive = setInterval(() => undefined, START_LIMIT_MS);
    this.signal("SIGKILL");
    await this.#ended.finally(() => { clearInterval(keepAlive); });
  }
}

function startReaper(pid: number, data: string): ChildProcess {
  // It is detached so that Ctrl-C does not end it first, and has none of the NODE_OPTIONS of the tests.
  const reaper = spawn(process.execPath, ["-e", REAPER, String(pid), data], { env: {}, detached: true, stdio: ["pipe", "ignore", "ignore"] });
  reaper.unref();
  return reaper;
}

async function isReady(address: string, signal: AbortSignal): Promise<boolean> {
  const response = await fetch(`http://${address}/readyz`, { signal }).catch(() => undefined);
  await response?.body?.cancel();
  return response?.ok ?? false;
}
