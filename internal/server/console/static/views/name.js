// One name as it is now: its job, who holds it, and who waits.

import { addressOf } from '../address.js';
import { read, readJobsIfAny } from '../api.js';
import { html } from '../dom.js';
import { count, duration, moment, zone } from '../format.js';
import { baseOf, bySlot, isSlot, slotOf } from '../names.js';
import { userLines } from '../text.js';
import { badge, code, empty, fact, holderText, link, remark, section, table } from '../widgets.js';
import { nearNames } from './hints.js';
import { jobCard } from './jobs.js';
import { holderOf, leaseCells, leaseHeadings, revokeButton, timeLeft } from './lease.js';

/**
 * @import { Cooldown, Lease, Waiter } from '../../wire.js'
 * @import { Route } from '../address.js'
 * @import { Child } from '../dom.js'
 * @import { Context, Source } from '../panel.js'
 */

/** @type {(route: Route) => Source} */
export const nameSource = ({ name }) => ({
  question: addressOf({ name }),
  async load(context) {
    const [state, [job]] = await Promise.all([read('LeaseService/Get', { name }, context), isSlot(name) ? [] : readJobsIfAny({ name }, context)]);
    const { slots, readers, cooldown, stale } = state;
    const waiters = isSlot(name) ? await waitersForSlot(name, context) : state.waiters;
    const sole = state.lease?.shared ? undefined : state.lease;
    const leases = [...sole ? [sole] : [], ...readers, ...slots.sort(bySlot)];
    const content = [
      sole && holding(sole, waiters, context),
      cooldown && coolingDown(cooldown),
      leases.length === 0 && !cooldown && !job && empty('Free', 'Nobody holds this name now.', ...await nearNames(name, context)),
      job && jobCard(job, context),
      readers.length > 0 && readerSection(readers, waiters, context),
      slots.length > 0 && slotSection(slots, waiters, context),
      waiterSection('Waiting', waiters.filter(waiter => waiter.slots === 0)),
      waiterSection('Waiting for a slot', waiters.filter(waiter => waiter.slots > 0)),
    ];
    return { content, stale, leases: context.mayRevoke ? leases : [] };
  },
});

/**
 * Those who could be given a slot wait under its name.
 * @param {string} slot
 * @param {Context} context
 */
async function waitersForSlot(slot, context) {
  const name = baseOf(slot);
  if (!context.mayRead(name)) return [];
  const { waiters } = await read('LeaseService/Get', { name }, context);
  return waiters.filter(waiter => waiter.slots > slotOf(slot));
}

/** @type {(lease: Lease, waiter: Waiter) => boolean} */
const standsInTheWay = ({ name, shared }, waiter) =>
  (isSlot(name) ? waiter.slots > slotOf(name) : waiter.slots === 0 && !(shared && waiter.shared));

/**
 * The server tells only the holder that it is asked to yield, so this follows the server's rule.
 * @type {(lease: Lease, waiters: Waiter[]) => Child}
 */
const yieldBadge = (lease, waiters) =>
  waiters.some(waiter => waiter.priority > lease.priority && standsInTheWay(lease, waiter)) && badge('warn', 'asked to yield');

/** @type {(lease: Lease, waiters: Waiter[], context: Context) => Child} */
const holding = (lease, waiters, context) => html('div', { class: 'card holding', 'data-key': 'holding' },
  html('dl', {},
    fact('Holder', [holderOf(lease), yieldBadge(lease, waiters)]),
    fact('Token', code(lease.token)),
    fact(`Since (${zone})`, moment(lease.acquiredAt)),
    fact('Time left', timeLeft(lease)),
    lease.scheduledAt && fact('Scheduled for', moment(lease.scheduledAt)),
    lease.revision !== '0' && fact('Updated', `revision ${lease.revision}`),
    lease.value && fact('Value', code(userLines(lease.value)), 'wide')),
  revokeButton(lease, context));

/** @param {Cooldown} cooldown */
const coolingDown = ({ until, holder, token }) => empty(`In cooldown until ${moment(until)} (${zone})`,
  ['It follows the tenure of ', holder ? holderText(holder) : `token ${token}`, '. ', code('tenure reset'), ' ends it sooner.']);

/** @type {(lease: Lease, waiters: Waiter[]) => Child} */
const oneOfMany = (lease, waiters) => [
  holderOf(lease),
  yieldBadge(lease, waiters),
  lease.revision !== '0' && badge('plain', `revision ${lease.revision}`),
  lease.value && remark(code(userLines(lease.value))),
];

/** @type {(readers: Lease[], waiters: Waiter[], context: Context) => Child} */
const readerSection = (readers, waiters, context) => section('readers', count(readers.length, 'reader'),
  table('readers', ['Holder', ...leaseHeadings],
    readers.map(lease => ({ key: lease.token, cells: [oneOfMany(lease, waiters), ...leaseCells(lease, context)] }))),
  html('p', { class: 'quiet' }, 'The token that these readers show to a fence is ', code(readers[0].fenceToken), '.'));

/** @type {(slots: Lease[], waiters: Waiter[], context: Context) => Child} */
const slotSection = (slots, waiters, context) => section('slots', count(slots.length, 'slot'),
  table('slots', ['Slot', 'Holder', ...leaseHeadings], slots.map(lease => ({
    key: lease.name,
    cells: [link({ name: lease.name }, `#${slotOf(lease.name)}`), oneOfMany(lease, waiters), ...leaseCells(lease, context)],
  }))));

/** @type {(heading: string, waiters: Waiter[]) => Child} */
const waiterSection = (heading, waiters) => waiters.length > 0 && section(heading, heading,
  table('waiters', ['Place', 'Holder', 'Priority', 'Has waited'], waiters.map(({ holder, shared, priority, waited }, i) => ({
    key: `${i}`,
    cells: [`${i + 1}`, [holderText(holder), ' ', shared && badge('plain', 'reader')], `${priority}`, duration(waited)],
  }))));
