// The elapsed clock, which counts the time that the machine is suspended where Node can tell it.

import { uptime } from "node:os";

import type { Instant, Millis } from "./core/units.js";

/** Adds to a clock that stops in suspend the time by which a coarser one, which does not, has got ahead. */
export function countingSuspend(monotonic: () => Instant, sinceBoot: () => Instant): () => Instant {
  let suspended: Millis = -Infinity;
  return () => {
    // With the readings in this order, both rounding and a pause between them can only
    // make the difference too small, which the running maximum ignores.
    const boot = sinceBoot();
    const now = monotonic();
    suspended = Math.max(suspended, boot - now);
    return now + suspended;
  };
}

const monotonic = (): Instant => performance.now();

// On Linux, libuv's high-resolution time is CLOCK_MONOTONIC, which stops in suspend, and its uptime
// is /proc/uptime, which does not. On macOS and Windows it is mach_continuous_time and
// QueryPerformanceCounter, which run on. Uptime on the BSDs follows the wall clock, so is no help.
export const now: () => Instant = process.platform === "linux" ? countingSuspend(monotonic, () => uptime() * 1000) : monotonic;
