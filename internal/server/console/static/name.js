// One name: its holder or slots, its waiters and its tenures.

import { call, read } from './api.js';
import { badge, empty, html, row, svg, table } from './dom.js';
import { duration, moment, span, zone } from './format.js';
import { leaseTable, revokeButton, slotOf, timeLeft } from './leases.js';

const pageSize = 25;
const tones = { held: 'accent', released: 'good', expired: 'warn', revoked: 'bad', forced: 'bad' };

export async function nameView(name, at, pageToken) {
  const [state, history] = await Promise.all([
    read('LeaseService/Get', { name }),
    // History needs a leader, and the rest is worth showing without one.
    call('LeaseService/History', { name, at, pageSize, pageToken }).catch(failure => ({ failure })),
  ]);
  const content = [
    html('section', {}, holding(state)),
    html('section', {}, state.waiters?.length > 0 && [html('h2', {}, 'Waiting'), waiterTable(state.waiters)]),
    html('section', {}, html('h2', {}, at ? `Held at ${moment(at)}` : 'Tenures'), tenures(history, at)),
  ];
  return { content, nextPageToken: history.nextPageToken, stale: state.stale };
}

function holding({ lease, slots = [], cooldown }) {
  const fact = (term, detail) => html('div', { class: term.split(' ')[0].toLowerCase() }, html('dt', {}, term), html('dd', {}, detail));
  return [
    lease && html('div', { class: 'card holding' },
      html('dl', {},
        fact('Holder', lease.holder || '–'),
        fact('Token', html('code', {}, lease.token)),
        fact(`Since (${zone})`, moment(lease.acquiredAt)),
        fact('Time left', timeLeft(lease)),
        lease.value && fact('Value', html('code', {}, lease.value))),
      revokeButton(lease)),
    slots.length > 0 && leaseTable(slots),
    cooldown && empty(`In cooldown until ${moment(cooldown.until)} (${zone})`,
      html('p', {}, `It follows the tenure of ${cooldown.holder || `token ${cooldown.token}`}. `, html('code', {}, 'tenure reset'), ' ends it sooner.')),
    !lease && slots.length === 0 && !cooldown && empty('Free', html('p', {}, 'Nobody holds this name now.')),
  ];
}

const waiterTable = waiters => table('waiters', ['Place', 'Holder', 'Waiting for'],
  waiters.map((waiter, i) => row(i, `${i + 1}`, waiter.holder, duration(waiter.waited))));

function tenures({ tenures: found = [], incompleteBefore, failure }, at) {
  if (failure) return empty('The history cannot be read', html('p', {}, failure.message));
  const periods = found.map(tenure => {
    const start = Date.parse(tenure.startedAt);
    // This browser's clock may be behind the cluster's.
    const stop = tenure.endedAt ? Date.parse(tenure.endedAt) : Math.max(start, Date.now());
    const end = tenure.end || 'held';
    return { ...tenure, start, stop, end, tone: tones[end] ?? 'plain' };
  });
  return [
    periods.length > 0 ? [timeline(periods), tenureTable(periods)] : empty(at ? 'Nobody is recorded as holding it then' : 'No tenure is recorded'),
    incompleteBefore && html('p', { class: 'quiet' }, `Tenures that ended up to ${moment(incompleteBefore)} may have been dropped.`),
  ];
}

// timeline draws a lane for each slot. The table below it says the same in words.
function timeline(periods) {
  const from = Math.min(...periods.map(period => period.start));
  const to = Math.max(...periods.map(period => period.stop), from + 1);
  const lanes = [...new Set(periods.map(period => slotOf(period.name)))].sort((a, b) => a - b);
  const laneHeight = lanes.length > 3 ? 14 : 30;
  const percent = ms => (100 * ms) / (to - from);
  const bars = periods.map(period => {
    const width = Math.max(percent(period.stop - period.start), 0.4);
    return svg('rect', {
      class: period.tone, 'data-key': `${period.name} ${period.token}`, rx: 4, height: laneHeight - 2, width: `${width}%`,
      x: `${Math.min(percent(period.start - from), 100 - width)}%`, y: lanes.indexOf(slotOf(period.name)) * laneHeight + 1,
    }, svg('title', {}, `${period.holder ?? period.token}: ${period.end}`));
  });
  return html('div', { class: 'card timeline', 'aria-hidden': true },
    svg('svg', { width: '100%', height: lanes.length * laneHeight }, bars),
    html('div', { class: 'axis quiet' }, html('span', {}, moment(from)), html('span', {}, moment(to))));
}

const tenureTable = periods => table('tenures', ['Holder', 'Token', `From (${zone})`, 'Lasted', 'End'],
  periods.map(period => row(`${period.name} ${period.token}`,
    [slotOf(period.name) >= 0 && [badge('plain', `#${slotOf(period.name)}`), ' '], period.holder],
    html('code', {}, period.token),
    moment(period.start),
    span((period.stop - period.start) / 1000),
    [
      badge(period.tone, period.end),
      period.reason && html('span', { class: 'remark' }, `by ${period.revokedBy || 'someone'}: ${period.reason}`),
      period.note && html('span', { class: 'remark' }, period.note),
    ])));
