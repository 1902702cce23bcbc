// Revokes a lease, and finds out what became of it even if the reply is lost.

import { asFailure, call } from './api.js';
import { userLines, userText } from './text.js';

/**
 * @import { Lease, Revocation, Tenure } from '../wire.js'
 * @import { Child } from './dom.js'
 * @typedef {{ reason: string, force: boolean }} Order
 * @typedef {{ done: boolean, message: Child }} Outcome Done means that the order was carried out as given.
 */

/** @type {(revocation: Revocation) => Child} */
export const byWhomAndWhy = ({ by, reason }) => ['by ', by ? userText(by) : 'someone', ': ', userLines(reason)];

/** @type {(order: Order) => Outcome} */
const success = ({ force }) => ({
  done: true,
  message: force ? 'Revoked and freed.' : 'Revoked. It ends when its holder releases it or its time runs out.',
});

/** @type {(first: Revocation) => Outcome} */
const forestalled = first => ({ done: false, message: ['Your reason was not recorded. It had already been revoked ', byWhomAndWhy(first)] });

/**
 * @param {Lease} lease
 * @param {Order} order
 * @returns {Promise<Outcome>}
 */
export async function revoke(lease, order) {
  try {
    const reply = await call('LeaseService/Revoke', { name: lease.name, token: lease.token, ...order, by: 'console' });
    const recorded = reply.lease?.revocation;
    return recorded && recorded.reason !== order.reason ? forestalled(recorded) : success(order);
  } catch (error) {
    const failure = asFailure(error);
    if (failure.refused) return { done: false, message: userText(failure.message) };
    // Even "not current" may be the answer to a copy of a call that worked: browsers and proxies send again.
    const tenure = await findTenure(lease).catch(lookup => void asFailure(lookup));
    if (tenure) return judge(tenure, order);
    if (failure.code === 'failed_precondition') return { done: false, message: 'That tenure has already ended.' };
    return { done: false, message: [userText(failure.message), ' The lease may or may not have been revoked. It is safe to try again.'] };
  }
}

/** @type {(tenure: Tenure, order: Order) => Outcome} */
function judge({ end, reason, revokedBy }, order) {
  if (reason === order.reason && (!order.force || end === 'forced')) return success(order);
  if (reason && (end || !order.force)) return forestalled({ by: revokedBy, reason });
  if (end) return { done: false, message: `That tenure had already ended (${end}), so nothing was revoked.` };
  return { done: false, message: 'The call got no answer, and has had no effect so far. It is safe to try again.' };
}

/** @param {Lease} lease */
async function findTenure({ name, token, acquiredAt }) {
  let pageToken = '';
  do {
    const page = await call('LeaseService/History', { name, at: acquiredAt, pageToken });
    const found = page.tenures.find(tenure => tenure.token === token);
    if (found) return found;
    pageToken = page.nextPageToken;
  } while (pageToken);
  return undefined;
}
