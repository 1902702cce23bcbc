// Reads what is typed into "Who held it at". A time stands for the whole of its last unit: one
// that is shown as 15:04:05 may be any instant of that second.

import { moment } from './format.js';

/** @typedef {{ from: number, seconds: 1 | 60 }} Period Its start is in milliseconds. */

const pattern = /^(\d{4})[-/](\d\d?)[-/](\d\d?)(?:T|,?\s+)(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*(?:(Z|UTC)|([+-]\d\d):?(\d\d))?$/i;

/**
 * Returns nothing for a time that is incomplete, or that no clock ever shows.
 * @param {string} text In the browser's zone, unless it has an offset.
 * @returns {Period | undefined}
 */
export function parsePeriod(text) {
  const match = pattern.exec(text.trim());
  if (!match) return undefined;
  const [, year, month, day, hour, minute, second, utc, offsetHours, offsetMinutes] = match.map(part => part?.padStart(2, '0'));
  const reading = `${year}-${month}-${day}T${hour}:${minute}:${second ?? '00'}`;
  const offset = utc ? 'Z' : offsetHours && `${offsetHours}:${offsetMinutes}`;
  const from = Date.parse(reading + (offset ?? ''));
  if (!(from >= 1000)) return undefined; // The server has no times before 1970.
  // Date.parse moves 30 February, and the hour that daylight saving skips, to a time that exists.
  const readBack = offset ? new Date(`${reading}Z`).toISOString() : moment(from).replace(' ', 'T');
  return readBack.startsWith(reading) ? { from, seconds: second ? 1 : 60 } : undefined;
}

/** @type {(text: string, period: Period) => string} */
const toItsUnit = (text, { seconds }) => (seconds === 1 ? text : text.replace(/(\d\d:\d\d):00/, '$1'));

/**
 * The address has the time in UTC, so that it means the same to whoever is sent it.
 * @param {string} typed
 */
export function periodForAddress(typed) {
  const period = parsePeriod(typed);
  return period ? toItsUnit(new Date(period.from).toISOString().replace('.000', ''), period) : typed.trim();
}

/** @param {string} inAddress */
export function periodForReading(inAddress) {
  const period = parsePeriod(inAddress);
  return period ? toItsUnit(moment(period.from), period) : inAddress;
}
