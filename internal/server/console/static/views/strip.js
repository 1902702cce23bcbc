// Draws a job's recent scheduled times, oldest first. Shapes tell them apart as well as colours.

import { html } from '../dom.js';
import { duration, moment } from '../format.js';
import { plainText } from '../text.js';

/** @import { JobRun } from '../../wire.js' */

const outcomes = ['succeeded', 'failed', 'missed', 'running'];

/** @param {JobRun} run */
function describe({ scheduledAt, outcome, attempt, holder, duration: took }) {
  const details = outcome === 'missed' ? [] : [duration(took), holder && `on ${plainText(holder)}`, attempt > 1 && `attempt ${attempt}`];
  return [`${moment(scheduledAt)}: ${outcome}`, ...details].filter(Boolean).join(', ');
}

/** @param {JobRun[]} runs */
export function strip(runs) {
  const totals = [...Map.groupBy(runs, run => run.outcome)].map(([outcome, some]) => `${some.length} ${outcome}`);
  return html('span', { class: 'strip', role: 'img', 'aria-label': totals.join(', ') || 'no runs' },
    runs.map(run => html('span', { class: `run ${run.outcome}`, 'data-key': run.scheduledAt, title: describe(run) })));
}

export const legend = () => html('p', { class: 'legend quiet', 'aria-hidden': true },
  outcomes.map(outcome => html('span', {}, html('span', { class: `run ${outcome}` }), outcome)), html('span', {}, 'The latest is on the right.'));
