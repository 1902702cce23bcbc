// The list of leases.

import { addressOf } from '../address.js';
import { read } from '../api.js';
import { count } from '../format.js';
import { baseOf, bySlot, isSlot } from '../names.js';
import { badge, code, empty, link, nameLink, quiet, table } from '../widgets.js';
import { nearJobs, nothingBegins } from './hints.js';
import { holderOf, leaseCells, leaseHeadings } from './lease.js';

/**
 * @import { Lease } from '../../wire.js'
 * @import { Route } from '../address.js'
 * @import { Context, Source } from '../panel.js'
 * @import { Row } from '../widgets.js'
 */

const pageSize = 100;
const maxPageSize = 1000;

/**
 * A name's slots are a group, and so are its readers.
 * @param {Lease} lease
 */
const groupOf = ({ name }) => (isSlot(name) ? `${baseOf(name)}#` : name);

/** @type {(route: Route) => Source} */
export const leasesSource = ({ prefix, pages }) => ({
  question: addressOf({ prefix, pages }),
  async load(context) {
    const { leases, nextPage, stale } = await readPage(prefix, pages.at(-1), context);
    const content = leases.length > 0 ? leaseTable(leases, context) : await nothingHeld(prefix, pages, context);
    return { content, nextPage, stale, leases: context.mayRevoke ? leases : [] };
  },
});

/**
 * A page runs on to the end of its last group, which is thus counted and sorted whole.
 * @param {string} prefix
 * @param {string | undefined} after
 * @param {Context} context
 */
async function readPage(prefix, after, context) {
  /** @type {Lease[]} */
  const leases = [];
  let pageToken = '';
  let stale = false;
  do {
    const reply = await read('LeaseService/List', { prefix, after, pageToken, pageSize: pageToken ? maxPageSize : pageSize + 1 }, context);
    leases.push(...reply.leases);
    stale ||= reply.stale;
    pageToken = reply.nextPageToken;
    const end = leases.findIndex((lease, i) => i >= pageSize && groupOf(lease) !== groupOf(leases[i - 1]));
    if (end > 0) {
      const last = leases[end - 1];
      // The tilde sorts after every slot's number, so a slot that is taken later cannot stray onto the next page.
      return { leases: leases.slice(0, end), stale, nextPage: isSlot(last.name) ? `${groupOf(last)}~` : last.name };
    }
  } while (pageToken);
  return { leases, stale };
}

/**
 * @param {string} prefix
 * @param {string[]} pages
 * @param {Context} context
 */
async function nothingHeld(prefix, pages, context) {
  if (pages.length > 0) return empty('The leases on this page have ended', link({ prefix }, 'Go to the first page'));
  if (prefix) return nothingBegins('held name', { prefix }, await nearJobs(prefix, context));
  if (context.status.key?.prefixes.length) return empty('No lease that this key may see is held');
  return empty('No lease is held', ['Try ', code('tenure run demo -- sleep 60'), ' and it will appear here.']);
}

/**
 * @param {Lease[]} leases
 * @param {Context} context
 */
function leaseTable(leases, context) {
  /** @type {(lease: Lease, label: Row['cells'][0], kind?: string) => Row} */
  const row = (lease, label, kind) =>
    ({ key: lease.shared ? `${lease.name} ${lease.token}` : lease.name, kind, cells: [label, holderOf(lease), ...leaseCells(lease, context)] });
  const rows = [...Map.groupBy(leases, groupOf)].flatMap(([key, group]) => {
    const [first] = group;
    if (!first.shared && !isSlot(first.name)) return row(first, nameLink(first.name));
    return [
      { key, kind: 'group', cells: [[nameLink(baseOf(first.name)), ' ', badge('plain', count(group.length, first.shared ? 'reader' : 'slot'))]] },
      ...group.sort(bySlot).map(lease => row(lease, lease.shared ? quiet('reader') : nameLink(lease.name), 'member')),
    ];
  });
  return table('leases', ['Name', 'Holder', ...leaseHeadings], rows);
}
