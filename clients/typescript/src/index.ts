// The package's public surface. The fences and the test server have entry points of their own.

export type { Claim, Schedule } from "./claim.js";
export { Client } from "./client.js";
export type { Cooldown, LeaseInfo, NameStatus, Revocation, Settled, Waiter, WatchEvent } from "./core/state.js";
export type { Token } from "./core/units.js";
export {
  ClosedError,
  CooldownError,
  DeniedError,
  HeldError,
  InvalidError,
  LostError,
  SettledError,
  StaleError,
  TenureError,
  UnavailableError,
  UnsupportedError,
  YieldError,
  type LossReason,
} from "./errors.js";
export type { Work } from "./hold.js";
export type { Job } from "./job.js";
export type { Change, Lease, Outcome } from "./lease.js";
export type { Logger } from "./log.js";
export type { ClientOptions, TlsOptions } from "./options.js";
export type { ListOptions, ReadOptions, WatchOptions } from "./read.js";
