// What comes of one attempt at a call.

import type { Cooldown, LeaseInfo, Revocation, Settled } from "./state.js";
import type { Millis } from "./units.js";

/** The wire's error codes, with the HTTP status that each comes with. */
export const STATUS_OF_CODE = {
  aborted: 409,
  already_exists: 409,
  failed_precondition: 400,
  invalid_argument: 400,
  unauthenticated: 401,
  permission_denied: 403,
  unimplemented: 501,
  resource_exhausted: 429,
  unavailable: 503,
} as const;

/** `unavailable` also stands for silence, and anything else that leaves the outcome unknown. */
export type Code = keyof typeof STATUS_OF_CODE;

export interface Refusal {
  readonly code: Code;
  readonly message: string;
  readonly held?: LeaseInfo | undefined;
  readonly cooldown?: Cooldown | undefined;
  readonly settled?: Settled | undefined;
  readonly revocation?: Revocation | undefined;
  /** How much longer a restored cluster grants nothing. */
  readonly holdOffMs?: Millis | undefined;
  /** With `unavailable`: no node can have acted on the request. */
  readonly unsent?: boolean | undefined;
}

export type Reply<T> = { readonly code: "ok"; readonly value: T } | Refusal;

/** An accepted renewal. */
export interface Renewal {
  /** What it gave, if the reply says. Otherwise it gave the TTL of the claim. */
  readonly ttlMs: Millis | undefined;
  readonly yieldRequested: boolean;
}
