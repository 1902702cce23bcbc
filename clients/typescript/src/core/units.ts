/** A length of time, in milliseconds. */
export type Millis = number;

/** A reading of the elapsed clock, in milliseconds from an arbitrary start. */
export type Instant = number;

/** A fencing token. It is below 2^53, so a number holds it exactly. */
export type Token = number;

/** A random number that is at least 0, and less than 1. */
export type Random = number;

export const NEVER: Instant = Infinity;
