// Draws tenures against time. The table below the drawing says the same in words.

import { html, svg } from '../dom.js';
import { moment } from '../format.js';
import { plainText } from '../text.js';

/** @import { Placed } from './tenures.js' */

const narrowestPercent = 0.4;

/** @param {Placed[]} tenures */
export function timeline(tenures) {
  const from = Math.min(...tenures.map(tenure => tenure.start));
  const to = Math.max(...tenures.map(tenure => tenure.stop), from + 1);
  const lanes = intoLanes(tenures);
  const laneHeight = Math.max(6, Math.min(30, Math.floor(90 / lanes.length)));
  /** @param {number} ms */
  const percent = ms => (100 * ms) / (to - from);
  const bars = lanes.map((lane, i) => lane.map(tenure => {
    const width = Math.max(percent(tenure.stop - tenure.start), narrowestPercent);
    return svg('rect', {
      class: tenure.tone, 'data-key': `${tenure.name} ${tenure.token}`, rx: 3, height: laneHeight - 2, width: `${width}%`,
      x: `${Math.min(percent(tenure.start - from), 100 - width)}%`, y: i * laneHeight + 1,
    }, svg('title', {}, `${plainText(tenure.holder || tenure.token)}: ${tenure.outcome || tenure.state}`));
  }));
  return html('div', { class: 'card timeline', 'data-key': 'timeline', 'aria-hidden': true },
    svg('svg', { width: '100%', height: lanes.length * laneHeight }, bars),
    html('div', { class: 'axis quiet' }, html('span', {}, moment(from)), html('span', {}, moment(to))));
}

/**
 * Slots and readers overlap, so each tenure takes the first lane that is free at its start.
 * @param {Placed[]} tenures
 */
function intoLanes(tenures) {
  /** @type {Placed[][]} */
  const lanes = [];
  for (const tenure of tenures.toSorted((a, b) => a.start - b.start || a.stop - b.stop)) {
    const free = lanes.find(lane => lane.every(earlier => earlier.end && earlier.stop <= tenure.start));
    if (free) free.push(tenure);
    else lanes.push([tenure]);
  }
  return lanes;
}
