// The cluster's nodes, leaders and clocks.

import { html } from '../dom.js';
import { count, duration } from '../format.js';
import { userText } from '../text.js';
import { badge, code, quiet, remark, table } from '../widgets.js';

/**
 * @import { NodeStatus, Status } from '../../wire.js'
 * @import { Children } from '../dom.js'
 * @import { Source } from '../panel.js'
 */

const figureHeadings = ['Leads', 'Leader lease', 'Lag', 'Clock offset', 'Clock rate', 'Round trip'];

/** @type {Source} */
export const summarySource = {
  question: 'summary',
  async load({ status, leaderless }) {
    const { nodes, key } = status;
    const ready = nodes.filter(node => node.reachable && node.ready && !node.clockFault).length;
    const tone = ready === 0 ? 'bad' : ready < nodes.length ? 'warn' : 'good';
    const content = [
      quiet(status.moreLeases && 'at least ', count(status.leases, 'lease'), Boolean(key?.prefixes.length) && ' for this key'),
      leaderless ? badge('bad', 'no leader') : badge(tone, `${ready} of ${count(nodes.length, 'node')} ready`),
    ];
    return { content };
  },
};

/** @returns {Source} */
export const nodesSource = () => ({
  question: 'nodes',
  load: async ({ status, leaderless }) => ({ content: nodeTable(status), stale: leaderless }),
});

/** @param {Status} status */
const nodeTable = ({ nodes, clusterId, ranges, answeredBy }) => [
  table('nodes', ['Node', 'State', 'Role', ...figureHeadings], nodes.map(node => ({
    key: node.id,
    cells: [[html('strong', {}, userText(node.name)), remark(userText(node.address))], state(node), node.role, ...figures(node)],
  }))),
  html('p', { class: 'quiet' }, 'Cluster ', code(clusterId || 'not yet formed'),
    `, with ${count(ranges, 'range')}, as `, userText(answeredBy), ' sees it. Clocks are measured against that node’s.'),
];

/** @param {NodeStatus} node */
function state(node) {
  if (!node.reachable) return badge('bad', 'unreachable');
  if (node.clockFault) return [badge('bad', 'clock unsafe'), remark(userText(node.clockFault))];
  return node.ready ? badge('good', 'ready') : [badge('warn', 'not ready'), remark(userText(node.problem))];
}

/** @type {(node: NodeStatus) => Children} */
function figures({ reachable, leads, leaderLeaseLeft, lag, clock: { offset, offsetDoubt, rateError, roundTrip } = {} }) {
  if (!reachable) return figureHeadings.map(() => '–'); // What was last heard from it is no longer so.
  return [
    leads.length === 0 ? '–' : badge('accent', leads.length > 4 ? count(leads.length, 'range') : `range ${leads.join(', ')}`),
    duration(leaderLeaseLeft),
    lag,
    [duration(offset), offsetDoubt && quiet(` ± ${duration(offsetDoubt)}`)],
    rateError === undefined ? '–' : `${+(100 * rateError).toFixed(3)}%`,
    duration(roundTrip),
  ];
}
