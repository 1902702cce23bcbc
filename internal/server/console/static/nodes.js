// The cluster's nodes, leaders and clocks.

import { badge, html, row, table } from './dom.js';
import { count, duration } from './format.js';

const serves = node => node.reachable && node.ready && !node.clockFault;

export function summary({ nodes = [], leases = 0 }) {
  const ready = nodes.filter(serves).length;
  const tone = ready === 0 ? 'bad' : ready < nodes.length ? 'warn' : 'good';
  return [html('span', { class: 'quiet' }, count(leases, 'lease')), badge(tone, `${ready} of ${count(nodes.length, 'node')} ready`)];
}

export function nodesView({ nodes = [], clusterId, ranges = 0, answeredBy }) {
  const headings = ['Node', 'Address', 'Role', 'Leads', 'Leader lease', 'Lag', 'Clock offset', 'Clock rate', 'Round trip', 'State'];
  const content = [
    table('nodes', headings, nodes.map(node => row(node.id ?? node.name,
      html('strong', {}, node.name), node.address, node.role, leads(node.leads),
      duration(node.leaderLeaseLeft), node.reachable ? `${node.lag ?? 0}` : '–', ...clock(node.clock), state(node)))),
    html('p', { class: 'quiet' }, 'Cluster ', html('code', {}, clusterId || 'not yet formed'),
      `, with ${count(ranges, 'range')}, as ${answeredBy} sees it. Clocks are measured against that node’s.`),
  ];
  return { content };
}

function leads(ranges = []) {
  if (ranges.length === 0) return '–';
  return badge('accent', ranges.length > 4 ? count(ranges.length, 'range') : `range ${ranges.join(', ')}`);
}

const clock = ({ offset, offsetDoubt, rateError, roundTrip } = {}) => [
  [duration(offset), offsetDoubt && html('span', { class: 'quiet' }, ` ± ${duration(offsetDoubt)}`)],
  rateError === undefined ? '–' : `${+(100 * rateError).toFixed(3)}%`,
  duration(roundTrip),
];

function state(node) {
  const because = reason => html('span', { class: 'remark' }, reason);
  if (!node.reachable) return badge('bad', 'unreachable');
  if (node.clockFault) return [badge('bad', 'clock unsafe'), because(node.clockFault)];
  return node.ready ? badge('good', 'ready') : [badge('warn', 'not ready'), because(node.problem)];
}
