// One name's tenures, or those of one moment.

import { addressOf } from '../address.js';
import { call } from '../api.js';
import { html } from '../dom.js';
import { moment, span, zone } from '../format.js';
import { isSlot, slotOf } from '../names.js';
import { parsePeriod, periodForReading } from '../period.js';
import { byWhomAndWhy } from '../revoke.js';
import { userLines } from '../text.js';
import { badge, code, empty, holderText, link, remark, table } from '../widgets.js';
import { timeline } from './timeline.js';

/**
 * @import { Tenure } from '../../wire.js'
 * @import { Route } from '../address.js'
 * @import { Source } from '../panel.js'
 * @import { Tone } from '../widgets.js'
 * @typedef {Tenure & { start: number, stop: number, state: string, tone: Tone }} Placed Its times are in milliseconds.
 */

const pageSize = 25;

/** @type {Record<string, Tone | undefined>} */
const tones = { held: 'accent', released: 'good', succeeded: 'good', expired: 'warn', revoked: 'bad', forced: 'bad', failed: 'bad' };

/** @param {Route} route */
export const tenuresTitle = ({ at }) => (parsePeriod(at) ? `Held at ${periodForReading(at)}` : 'Tenures');

/** @type {(route: Route) => Source} */
export const tenuresSource = ({ name, at, pages }) => ({
  question: addressOf({ name, at, pages }),
  async load(context) {
    const period = parsePeriod(at);
    const back = link({ name }, 'Back to now');
    if (at && !period) {
      return { content: empty('That is not a whole date and time', ['Write it as ', code(moment(context.now())), '. The seconds may be left out.'], back) };
    }
    if (period && period.from > context.now()) {
      return { content: empty('That moment has not come yet', `By the server’s clock it is ${moment(context.now())} (${zone}).`, back) };
    }
    const during = period && { at: new Date(period.from).toISOString(), span: `${period.seconds}s` };
    const { tenures, nextPageToken, incompleteBefore } = await call('LeaseService/History', { name, ...during, pageSize, pageToken: pages.at(-1) }, context);
    const placed = tenures.map(tenure => place(tenure, context.now()));
    const content = [
      placed.length > 0 ? [timeline(placed), tenureTable(placed)] : empty(period ? 'Nobody is recorded as holding it then' : 'No tenure is recorded'),
      incompleteBefore && html('p', { class: 'quiet' }, `Tenures that ended up to ${moment(incompleteBefore)} may have been dropped.`),
      period && html('p', { class: 'quiet' }, `This is everyone who held it in any part of that ${period.seconds === 1 ? 'second' : 'minute'}. `, back),
    ];
    return { content, nextPage: nextPageToken };
  },
});

/** @type {(tenure: Tenure, now: number) => Placed} */
function place(tenure, now) {
  const start = Date.parse(tenure.startedAt);
  // The leader's clock, which gave the start, may be a little ahead of this node's.
  const stop = Math.max(start, tenure.endedAt ? Date.parse(tenure.endedAt) : now);
  const revoking = !tenure.end && tenure.reason !== '';
  const state = revoking ? 'revoked, not yet ended' : tenure.end || 'held';
  return { ...tenure, start, stop, state, tone: revoking ? 'bad' : tones[tenure.outcome] ?? tones[state] ?? 'plain' };
}

/** @param {Placed} tenure */
const ending = ({ state, tone, end, outcome, revokedBy, reason, note }) => [
  outcome && badge(tone, outcome),
  // Only a release gives an outcome, so beside one that goes without saying.
  !(outcome && end === 'released') && badge(tones[end] ?? tone, state),
  reason && remark('Revoked ', byWhomAndWhy({ by: revokedBy, reason })),
  note && remark(userLines(note)),
];

/** @param {Placed[]} tenures */
const tenureTable = tenures => table('tenures', ['Holder', 'Token', `From (${zone})`, 'Lasted', 'End'], tenures.map(tenure => ({
  key: `${tenure.name} ${tenure.token}`,
  cells: [
    [isSlot(tenure.name) && badge('plain', `#${slotOf(tenure.name)}`), holderText(tenure.holder), ' ', tenure.shared && badge('plain', 'reader')],
    code(tenure.token),
    [html('time', {}, moment(tenure.start)), tenure.scheduledAt && remark('for ', html('time', {}, moment(tenure.scheduledAt)))],
    span((tenure.stop - tenure.start) / 1000),
    ending(tenure),
  ],
})));
