// Words durations, times and counts.

/** @import { Duration, Int64, Timestamp } from '../wire.js' */

/**
 * Reads the wire's durations. An absent one is zero.
 * @param {Duration} [wire]
 */
export const seconds = (wire = '0s') => parseFloat(wire);

/**
 * @param {number} length In seconds.
 * @returns {string}
 */
export function span(length) {
  if (length <= -0.00005) return `−${span(-length)}`;
  if (length < 0.00995) return `${+(length * 1000).toFixed(1)}ms`;
  if (length < 0.9995) return `${Math.round(length * 1000)}ms`;
  if (length < 59.95) return `${+length.toFixed(1)}s`;
  const whole = Math.round(length);
  const parts = Object.entries({ d: whole / 86400, h: whole / 3600 % 24, m: whole / 60 % 60, s: whole % 60 });
  const first = parts.findIndex(([, n]) => n >= 1);
  return parts.slice(first, first + 2).filter(([, n]) => n >= 1).map(([unit, n]) => Math.floor(n) + unit).join(' ');
}

/** @param {Duration} [wire] */
export const duration = wire => (wire ? span(seconds(wire)) : '–');

/**
 * Words a time in the browser's zone. The second of the two that share a
 * reading when the clocks go back is told apart by its offset.
 * @param {Timestamp | number} time
 */
export function moment(time) {
  const t = new Date(time);
  const [month, day] = [t.getMonth() + 1, t.getDate()].map(n => `${n}`.padStart(2, '0'));
  const [clock, offset] = t.toTimeString().split(/ GMT| /);
  const date = `${t.getFullYear()}-${month}-${day}`;
  const repeated = new Date(`${date}T${clock}`).getTimezoneOffset() !== t.getTimezoneOffset();
  return repeated ? `${date} ${clock} ${offset}` : `${date} ${clock}`;
}

/**
 * Words how far a time is from now, in whole seconds.
 * @param {Timestamp} time
 * @param {number} now
 */
export function fromNow(time, now) {
  const ahead = Math.round((Date.parse(time) - now) / 1000);
  if (ahead === 0) return 'now';
  return ahead > 0 ? `in ${span(ahead)}` : `${span(-ahead)} ago`;
}

export const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;

/**
 * @param {number | Int64} n
 * @param {string} noun
 */
export const count = (n, noun) => `${Number(n).toLocaleString('en')} ${noun}${Number(n) === 1 ? '' : 's'}`;
