// What the server says about names.

import type { Millis, Token } from "./units.js";

/** A lease as the server sees it. */
export interface LeaseInfo {
  /** With slots it is the slot's, such as `x#2`. */
  readonly name: string;
  readonly token: Token;
  /** The token to show to a fence. It differs from `token` only for a shared lease. */
  readonly fenceToken: Token;
  readonly holder: string;
  readonly value: string;
  readonly ttlMs: Millis;
  /** The time left on the server. A holder must not rely on it. */
  readonly remainingMs: Millis;
  readonly acquiredAt: Date;
  readonly shared: boolean;
  readonly priority: number;
  /** That of the latest update, or 0. */
  readonly revision: number;
  readonly revoked: boolean;
  readonly revocation: Revocation | undefined;
  /** The scheduled time that a job's run stands for. */
  readonly scheduledAt: Date | undefined;
}

/** Who revoked a lease, and why. */
export interface Revocation {
  readonly by: string;
  readonly reason: string;
}

/** A claim in line. */
export interface Waiter {
  readonly holder: string;
  readonly waitedMs: Millis;
  readonly shared: boolean;
  readonly priority: number;
}

/** Until when a name is refused, and whose release began that. */
export interface Cooldown {
  readonly until: Date;
  readonly holder: string;
  readonly token: Token;
}

/** Why a scheduled time is not to be run. */
export interface Settled {
  readonly why: "succeeded" | "exhausted" | "superseded";
  readonly scheduledAt: Date;
  /** The scheduled time that follows, if there is one. */
  readonly nextAt: Date | undefined;
  /** Those of the run that settled it. */
  readonly holder: string;
  readonly token: Token;
}

/** Who holds a name, and who waits for it. */
export interface NameStatus {
  /** Undefined if the name is free. If readers hold it, this is the oldest. */
  readonly lease: LeaseInfo | undefined;
  readonly readers: readonly LeaseInfo[];
  readonly slots: readonly LeaseInfo[];
  /** The first 1,000, in order. */
  readonly waiters: readonly Waiter[];
  readonly cooldown: Cooldown | undefined;
  /** The answer came from a node's own copy, which may be out of date. */
  readonly stale: boolean;
}

/** One step of a watch. */
export type WatchEvent =
  /** Part of the present state. A watched name that is free has no lease. */
  | { readonly kind: "present"; readonly name: string; readonly lease: LeaseInfo | undefined }
  /** The present state is complete, and changes follow. */
  | { readonly kind: "synced" }
  /** Changes were missed. Forget what you know: the present state follows afresh. */
  | { readonly kind: "reset" }
  | { readonly kind: "acquired" | "updated" | "revoked"; readonly name: string; readonly lease: LeaseInfo }
  /** A lease has ended. With `left`, other readers still hold the name. */
  | { readonly kind: "vacant" | "left"; readonly name: string; readonly lease: LeaseInfo | undefined; readonly end: string };
