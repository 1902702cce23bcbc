// How long a release is tried for, and what its reply means.

import { MAX_ANSWER_MS, PATIENCE_MS } from "./backoff.js";
import type { Millis } from "./units.js";

/** A success can still be recorded after its lease has expired, so it is tried for longer. */
const RECORDING_PATIENCE_MS: Millis = 30_000;

export interface ReleaseReply {
  /** This very call ended the tenure. */
  readonly released: boolean;
  /** The tenure has begun a cooldown, or is its scheduled time's success. */
  readonly recorded: boolean;
}

/** What a release has to record: a cooldown that is not over yet, or a scheduled time's success. */
export type Owed = "nothing" | "cooldown" | "success";

export function releasePatienceMs(ttlMs: Millis, owed: Owed): Millis {
  // After a TTL there is probably nothing left to release.
  return owed === "nothing" ? Math.min(Math.max(ttlMs, MAX_ANSWER_MS), PATIENCE_MS) : RECORDING_PATIENCE_MS;
}

/** Whether the tenure lasted until its release. `repeated` means that an earlier attempt went unanswered. */
export function endedWell(reply: ReleaseReply, owed: Owed, repeated: boolean): boolean {
  return reply.recorded || (reply.released && owed !== "success") || (repeated && owed === "nothing");
}
