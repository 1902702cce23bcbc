// The parts of one lease, as every view shows them.

import { html } from '../dom.js';
import { duration, moment, seconds, zone } from '../format.js';
import { byWhomAndWhy } from '../revoke.js';
import { plainText } from '../text.js';
import { badge, code, holderText, quiet, remark } from '../widgets.js';

/**
 * @import { Lease } from '../../wire.js'
 * @import { Cluster } from '../cluster.js'
 * @import { Child, Children } from '../dom.js'
 */

/**
 * An update to a shorter TTL leaves the deadline that was already given.
 * @param {Lease} lease
 */
const shortened = ({ revision, remaining, ttl }) => revision !== '0' && seconds(remaining) > seconds(ttl);

/** @type {(lease: Lease) => Child} */
export const timeLeft = lease => [
  html('span', { class: 'left' },
    html('progress', { max: seconds(lease.ttl), value: Math.min(seconds(lease.remaining), seconds(lease.ttl)), 'aria-hidden': true }),
    html('span', {}, duration(lease.remaining ?? '0s'), quiet(shortened(lease) ? ', then ' : ' of ', duration(lease.ttl)))),
  ' ',
  lease.revoked && badge('bad', 'revoked'),
  lease.revocation && remark('Revoked ', byWhomAndWhy(lease.revocation)),
];

/** @type {(lease: Lease) => Child} */
export const holderOf = ({ holder, priority }) => [holderText(holder), ' ', priority !== 0 && badge('plain', `priority ${priority}`)];

/**
 * The key makes a successor's button a new one, which has not inherited the focus.
 * @type {(lease: Lease, cluster: Cluster) => Child}
 */
export function revokeButton({ name, token, holder, revoked }, { mayRevoke }) {
  const verb = revoked ? 'Free' : 'Revoke';
  return mayRevoke && html('button', {
    class: 'revoke', 'aria-label': `${verb} ${plainText(name)}, held by ${plainText(holder || token)}`, 'data-key': token, 'data-name': name, 'data-token': token,
  }, `${verb}…`);
}

/** The last columns of a table of leases. */
export const leaseHeadings = ['Token', `Since (${zone})`, 'Time left', ''];

/** @type {(lease: Lease, cluster: Cluster) => Children} */
export const leaseCells = (lease, cluster) =>
  [code(lease.token), html('time', {}, moment(lease.acquiredAt)), timeLeft(lease), revokeButton(lease, cluster)];
