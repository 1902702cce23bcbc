// What every view needs to know first: the server's time, the key's rights, and whether there is a leader.

import { call } from './api.js';

/** @import { Status } from '../wire.js' */

/**
 * @typedef {object} Cluster
 * @property {Status} status
 * @property {() => number} now The server's time in milliseconds. The browser's own clock may be anything.
 * @property {boolean} leaderless Some range has no leader that this node knows of.
 * @property {boolean} mayRevoke
 * @property {(name: string) => boolean} mayRead
 */

// The panels refresh at nearly the same moment, and share one call.
const sharedForMs = 500;

/** @type {Promise<Cluster> | undefined} */
let latest;

export function cluster() {
  if (latest) return latest;
  const asking = ask();
  const expire = () => setTimeout(() => latest === asking && forgetCluster(), sharedForMs);
  asking.then(expire, expire);
  latest = asking;
  return asking;
}

export function forgetCluster() {
  latest = undefined;
}

/** @returns {Promise<Cluster>} */
async function ask() {
  const status = await call('AdminService/Status', {});
  const offsetMs = Date.parse(status.now) - performance.now();
  const prefixes = status.key?.prefixes ?? [];
  return {
    status,
    now: () => performance.now() + offsetMs,
    leaderless: status.nodes.flatMap(node => (node.reachable ? node.leads : [])).length < status.ranges,
    mayRevoke: !status.key || status.key.role === 'admin',
    mayRead: name => prefixes.length === 0 || prefixes.some(prefix => name.startsWith(prefix)),
  };
}
