// How long calls other than renewals are waited for, and the pauses between them.

import type { Instant, Millis, Random } from "./units.js";

/** How long a call goes on trying while no server can answer. */
export const PATIENCE_MS: Millis = 10_000;

/** It exceeds the time for which a node holds a call while a leader is elected. */
export const MAX_ANSWER_MS: Millis = 3000;

const MIN_ANSWER_MS: Millis = 500;

/**
 * How long to wait for an answer, beyond the call's own wait. It starts short, to leave a
 * frozen node soon, and grows, so that a slow cluster is heard in the end.
 */
export function answerLimitMs(usualMs: Millis, failures: number): Millis {
  return Math.min(Math.max(3 * usualMs, MIN_ANSWER_MS) * 2 ** failures, MAX_ANSWER_MS);
}

/**
 * When patience began to run, for an attempt that has just failed. One that took longer than any
 * is waited for was held up by a pause of this process, which says nothing about the servers.
 */
export function failingSince(sent: Instant, now: Instant): Instant {
  return Math.max(sent, now - MAX_ANSWER_MS);
}

/** The pause after that many failures in a row. The first ones only reach the next node. */
export function pauseMs(failures: number, random: Random): Millis {
  return Math.min(2 ** failures, 200) * (1 - random / 2);
}

/** The pause after a server has said that it is at a limit. */
export function limitPauseMs(random: Random): Millis {
  return 125 + 250 * random;
}
