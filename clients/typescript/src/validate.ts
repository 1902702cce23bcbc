// Checks of what callers pass. They take `unknown`, since JavaScript callers have no compiler.

import { inspect } from "node:util";

import type { Millis, Token } from "./core/units.js";
import { hasProperty, InvalidError } from "./errors.js";

export const DAY_MS: Millis = 86_400_000;

export function invalid(field: string, value: unknown, advice: string): InvalidError {
  return new InvalidError(`${field} is ${inspect(value, { depth: 0, maxStringLength: 80, breakLength: Infinity })}: ${advice}`);
}

export function checkObject(what: string, value: unknown, advice = ""): asserts value is object {
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    throw new InvalidError(`${what} must be an object${advice}`);
  }
}

/** Refuses a field that is not known: ignoring `cooldown` for `cooldownMs` would run a job twice. */
export function checkFields(what: string, value: unknown, known: readonly string[]): void {
  checkObject(what, value, `, whose fields are ${known.join(", ")}`);
  const stray = Object.keys(value).find((field) => !known.includes(field));
  if (stray !== undefined) {
    throw new InvalidError(`${JSON.stringify(stray)} is not a field of ${what}: the fields are ${known.join(", ")}`);
  }
}

export function checkType(field: string, value: unknown, type: "boolean" | "function" | "string"): void {
  if (value !== undefined && typeof value !== type) {
    throw invalid(field, value, `give a ${type}`);
  }
}

export function checkWork(work: unknown): void {
  if (typeof work !== "function") {
    throw invalid("work", work, "give a function, which is called with the lease");
  }
}

export function checkSignal(value: unknown): void {
  if (value !== undefined && !hasProperty(value, "aborted")) {
    throw invalid("signal", value, "give an AbortSignal");
  }
}

export function checkText(field: string, value: unknown, maxBytes: number): void {
  checkType(field, value, "string");
  if (typeof value !== "string") {
    return;
  }
  if (Buffer.byteLength(value) > maxBytes) {
    throw new InvalidError(`${field} is ${String(Buffer.byteLength(value))} bytes long: the limit is ${String(maxBytes)}`);
  }
  if (/\p{Surrogate}/u.test(value)) {
    throw invalid(field, value, "it has half of a surrogate pair, which UTF-8 cannot hold");
  }
}

/** Checks a name that may be a slot's. */
export function checkName(name: unknown): void {
  if (typeof name !== "string" || name === "") {
    throw invalid("name", name, 'give 1 to 512 bytes of text, such as "jobs/backup"');
  }
  checkText("name", name.replace(/#\d{1,4}$/, ""), 512);
  if (/\p{Control}/u.test(name)) {
    throw invalid("name", name, "leave out the control character");
  }
}

export function checkRange(field: string, value: unknown, least: number, most: number, advice: string): void {
  if (value !== undefined && !(typeof value === "number" && value >= least && value <= most)) {
    throw invalid(field, value, advice);
  }
}

export function checkInteger(field: string, value: unknown, least: number, most: number): void {
  if (value !== undefined && !(Number.isInteger(value) && Number(value) >= least && Number(value) <= most)) {
    throw invalid(field, value, `give a whole number from ${String(least)} to ${String(most)}`);
  }
}

export function checkTtl(ttlMs: unknown): void {
  if (!(typeof ttlMs === "number" && ttlMs >= 100 && ttlMs <= 30 * DAY_MS)) {
    throw invalid("ttlMs", ttlMs, "give a number of milliseconds from 100 to 30 days, such as 10_000");
  }
}

export function checkToken(token: unknown, field = "token"): asserts token is Token {
  if (!Number.isSafeInteger(token) || Number(token) < 1) {
    throw invalid(field, token, "give the number that the lease has, from 1 to 2^53-1");
  }
}
