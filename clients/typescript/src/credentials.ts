// The access key and the TLS material, which follow their files as those are replaced.

import { X509Certificate } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { createSecureContext } from "node:tls";

import { hasProperty, InvalidError, messageOf } from "./errors.js";
import type { Log } from "./log.js";
import type { TlsMaterial } from "./platform.js";

/** Where one secret comes from. `setting` names the option or variable that gave it. */
export type Source = { readonly setting: string } & ({ readonly text: string } | { readonly path: string });

export type Sources = Readonly<Partial<Record<"accessKey" | "ca" | "cert" | "key", Source | undefined>>>;

/** Secrets that are sound or unsound together, as a certificate is with its private key. */
class Secrets {
  /** The last sound content, in the order of the sources. */
  texts: readonly string[];
  readonly #check: (texts: readonly string[]) => void;
  readonly #sources: readonly Source[];
  #complaint = "";

  constructor(sources: readonly Source[], check: (texts: readonly string[]) => void) {
    this.#check = check;
    this.#sources = sources;
    try {
      this.texts = sources.map((source) => ("text" in source ? source.text : readFileSync(source.path, "utf8")).trim());
      if (sources.length > 0) {
        check(this.texts);
      }
      // A pipe can be read only once.
      this.#sources = sources.map((source, i) =>
        "path" in source && statSync(source.path).isFile()
          ? { setting: source.setting, path: resolve(source.path) }
          : { setting: source.setting, text: this.texts[i] ?? "" },
      );
    } catch (error) {
      throw new InvalidError(this.#explain(error));
    }
  }

  get followed(): boolean {
    return this.#sources.some((source) => "path" in source);
  }

  async reread(log: Log): Promise<void> {
    try {
      const read = async (source: Source): Promise<string> => ("text" in source ? source.text : await readFile(source.path, "utf8")).trim();
      const texts = await Promise.all(this.#sources.map(read));
      if (texts.some((text, i) => text !== this.texts[i])) {
        this.#check(texts);
        this.texts = texts;
      }
      this.#complaint = "";
    } catch (error) {
      if (this.#complaint !== this.#explain(error)) {
        this.#complaint = this.#explain(error);
        log("warn", `keeping the old content of ${this.#complaint}`);
      }
    }
  }

  #explain(error: unknown): string {
    // The path is left out, in case it is the secret itself.
    const why = hasProperty(error, "syscall") && hasProperty(error, "code") ? `cannot read the file (${String(error.code)})` : messageOf(error);
    return `${this.#sources.map((source) => source.setting).join(" and ")}: ${why}`;
  }
}

export class Credentials {
  readonly #accessKey: Secrets;
  readonly #authority: Secrets;
  readonly #pair: Secrets;
  readonly #log: Log;
  #reading: Promise<unknown> | undefined;

  constructor({ accessKey, ca, cert, key }: Sources, log: Log) {
    const alone = cert && key ? undefined : (cert ?? key);
    if (alone) {
      throw new InvalidError(`${alone.setting}: a certificate and its private key go together, so give both or neither`);
    }
    this.#accessKey = new Secrets(accessKey ? [accessKey] : [], checkAccessKey);
    this.#authority = new Secrets(ca ? [ca] : [], checkAuthority);
    this.#pair = new Secrets(cert && key ? [cert, key] : [], ([cert, key]) => createSecureContext({ cert, key }));
    this.#log = log;
  }

  get accessKey(): string | undefined {
    return this.#accessKey.texts[0];
  }

  get keyMayChange(): boolean {
    return this.#accessKey.followed;
  }

  get tls(): TlsMaterial {
    const [cert, key] = this.#pair.texts;
    return { ca: this.#authority.texts[0], cert, key };
  }

  /** Reads the files again, unless that is under way. It never rejects, but a hung mount can hang it. */
  async refresh(): Promise<void> {
    const followed = [this.#accessKey, this.#authority, this.#pair].filter((secrets) => secrets.followed);
    await (this.#reading ??= Promise.all(followed.map((secrets) => secrets.reread(this.#log))));
    this.#reading = undefined;
  }
}

function checkAccessKey([key = ""]: readonly string[]): void {
  if (!/^[ -~]{1,4096}$/.test(key)) {
    throw new Error(`the access key is ${key === "" ? "empty" : "not one short line of ASCII"}: give the key alone, as it was created`);
  }
}

function checkAuthority([pem = ""]: readonly string[]): void {
  try {
    new X509Certificate(pem);
  } catch (cause) {
    throw new Error("there is no PEM certificate in it: give one such as the ca.crt of 'tenure certs'", { cause });
  }
}
