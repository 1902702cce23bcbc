// How a lease's name relates to its slots.

/** @param {string} name */
export const baseOf = name => name.split('#')[0];

/**
 * Returns -1 for a name that is not a slot's.
 * @param {string} name
 */
export const slotOf = name => Number(name.split('#')[1] ?? -1);

/** @param {string} name */
export const isSlot = name => name.includes('#');

/**
 * The server sorts names as text, which puts #10 before #2.
 * @type {(a: { name: string }, b: { name: string }) => number}
 */
export const bySlot = (a, b) => slotOf(a.name) - slotOf(b.name);
