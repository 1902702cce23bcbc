// The list of leases.

import { read } from './api.js';
import { badge, empty, html, row, table } from './dom.js';
import { count, duration, moment, seconds, zone } from './format.js';

const pageSize = 100;

export const nameLink = (name, ...text) => html('a', { href: `#${new URLSearchParams({ name })}` }, text.length ? text : name);

const baseOf = name => name.split('#')[0];

// A plain name sorts before its slots.
export const slotOf = name => Number(name.split('#')[1] ?? -1);

export async function leasesView(prefix, pageToken) {
  const { leases = [], nextPageToken, stale } = await read('LeaseService/List', { prefix, pageSize, pageToken });
  return { content: leases.length ? leaseTable(leases) : nothingHeld(prefix, pageToken), nextPageToken, stale };
}

function nothingHeld(prefix, pageToken) {
  if (pageToken) return empty('The leases on this page have ended');
  if (prefix) return empty(`No held name begins with “${prefix}”`, html('p', {}, nameLink(prefix, 'See the history of this name')));
  return empty('No lease is held', html('p', {}, 'Try ', html('code', {}, 'tenure run demo -- sleep 60'), ' and it will appear here.'));
}

export function leaseTable(leases) {
  const rows = [...Map.groupBy(leases, lease => baseOf(lease.name))].map(([base, group]) => {
    group.sort((a, b) => slotOf(a.name) - slotOf(b.name));
    const slots = group.filter(lease => slotOf(lease.name) >= 0);
    return [
      group.length > slots.length && leaseRow(group[0], nameLink(base)),
      slots.length > 0 && row(`${base}#`, [nameLink(base), ' ', badge('plain', count(slots.length, 'slot'))], '', '', '', '', ''),
      slots.map(lease => leaseRow(lease, html('span', { class: 'slot' }, nameLink(lease.name)))),
    ];
  });
  return table('leases', ['Name', 'Holder', 'Token', `Since (${zone})`, 'Time left', ''], rows);
}

const leaseRow = (lease, name) =>
  row(lease.name, name, lease.holder, html('code', {}, lease.token), moment(lease.acquiredAt), timeLeft(lease), revokeButton(lease));

export const timeLeft = lease => html('span', { class: 'left' },
  html('progress', { max: seconds(lease.ttl), value: seconds(lease.remaining), 'aria-hidden': true }),
  html('span', {}, duration(lease.remaining ?? '0s'), html('span', { class: 'quiet' }, ` of ${duration(lease.ttl)}`)),
  lease.revoked && badge('bad', 'revoked'));

// The key makes a successor's button a new one, which has not inherited the focus.
export const revokeButton = ({ name, token, holder = '' }) => html('button', {
  class: 'revoke', 'aria-label': `Revoke ${name}`, 'data-key': token, 'data-name': name, 'data-token': token, 'data-holder': holder,
}, 'Revoke…');
