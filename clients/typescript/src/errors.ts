import type { Refusal } from "./core/reply.js";
import type { Cooldown, LeaseInfo, Revocation, Settled } from "./core/state.js";
import type { Token } from "./core/units.js";

/** The base of every error of this package. A call that is aborted rejects with its signal's reason. */
export class TenureError extends Error {
  override name = "TenureError";
}

/** Another holds the name. */
export class HeldError extends TenureError {
  override name = "HeldError";

  /** `by` is a lease in the way. It is undefined if only earlier waiters are. */
  constructor(
    message: string,
    readonly by: LeaseInfo | undefined,
  ) {
    super(message);
  }
}

/** The name is refused for now, after a tenure that succeeded. */
export class CooldownError extends TenureError {
  override name = "CooldownError";

  constructor(
    message: string,
    readonly cooldown: Cooldown | undefined,
  ) {
    super(message);
  }
}

/** The scheduled time is not to be run. */
export class SettledError extends TenureError {
  override name = "SettledError";

  constructor(
    message: string,
    readonly settled: Settled,
  ) {
    super(message);
  }
}

export type LossReason =
  /** No renewal succeeded in time. */
  | "unrenewed"
  | "revoked"
  /** The server says that the token is not current: it expired, or another ended it. */
  | "ended"
  | "abandoned"
  /** Its client was closed. */
  | "closed"
  /** It was used after its release. */
  | "released";

/** A lease has ended, or a token is not current. That is final. */
export class LostError extends TenureError {
  override name = "LostError";

  constructor(
    message: string,
    readonly reason: LossReason,
    readonly revocation?: Revocation,
    options?: { cause?: unknown },
  ) {
    super(message, options);
  }
}

/** The reason with which a lease's signal aborts when its holder steps down for a higher priority. */
export class YieldError extends TenureError {
  override name = "YieldError";
}

/** No server could answer in time, or one is at a limit. The call may have taken effect. */
export class UnavailableError extends TenureError {
  override name = "UnavailableError";
}

/** The client has been closed. */
export class ClosedError extends UnavailableError {
  override name = "ClosedError";
}

/** An argument or a setting is wrong, so trying again will not help. */
export class InvalidError extends TenureError {
  override name = "InvalidError";
}

/** The key is missing, unknown or not allowed this, or a certificate is refused. */
export class DeniedError extends TenureError {
  override name = "DeniedError";
}

/** The call needs newer code on the servers. */
export class UnsupportedError extends TenureError {
  override name = "UnsupportedError";
}

/** A fence has seen a greater token, and changed nothing. The lease is lost: stop, and do not retry. */
export class StaleError extends TenureError {
  override name = "StaleError";

  constructor(
    message: string,
    readonly token: Token,
    options?: { cause?: unknown },
  ) {
    super(message, options);
  }
}

/** @internal */
export function errorOf(refusal: Refusal): TenureError {
  const { message, settled, revocation } = refusal;
  switch (refusal.code) {
    case "aborted":
      return new HeldError(message, refusal.held);
    case "already_exists":
      return settled ? new SettledError(message, settled) : new CooldownError(message, refusal.cooldown);
    case "failed_precondition":
      return new LostError(message, revocation ? "revoked" : "ended", revocation);
    case "invalid_argument":
      return new InvalidError(message);
    case "unauthenticated":
    case "permission_denied":
      return new DeniedError(message);
    case "unimplemented":
      return new UnsupportedError(message);
    case "resource_exhausted":
    case "unavailable":
      return new UnavailableError(message);
  }
}

/** @internal */
export function messageOf(error: unknown): string {
  return hasProperty(error, "message") ? String(error.message) : String(error);
}

/** Errors are told by their properties, since those of Node itself are no `Error` inside Jest. @internal */
export function hasProperty<K extends string>(value: unknown, key: K): value is Record<K, unknown> {
  return typeof value === "object" && value !== null && key in value;
}
