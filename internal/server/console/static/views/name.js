// One name as it is now: who holds it, and who waits.

import { addressOf } from '../address.js';
import { read } from '../api.js';
import { html } from '../dom.js';
import { count, duration, moment, zone } from '../format.js';
import { baseOf, bySlot, isSlot, slotOf } from '../names.js';
import { userLines } from '../text.js';
import { code, empty, fact, holderText, link, remark, section, table } from '../widgets.js';
import { nearNames } from './hints.js';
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
    const state = await read('LeaseService/Get', { name }, context);
    const { lease: sole, slots, cooldown, stale } = state;
    const waiters = isSlot(name) ? await waitersForSlot(name, context) : state.waiters;
    const leases = [...sole ? [sole] : [], ...slots.sort(bySlot)];
    const content = [
      sole && holding(sole, context),
      cooldown && coolingDown(cooldown),
      leases.length === 0 && !cooldown && empty('Free', 'Nobody holds this name now.', ...await nearNames(name, context)),
      slots.length > 0 && slotSection(slots, context),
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

/** @type {(lease: Lease, context: Context) => Child} */
const holding = (lease, context) => html('div', { class: 'card holding', 'data-key': 'holding' },
  html('dl', {},
    fact('Holder', holderOf(lease)),
    fact('Token', code(lease.token)),
    fact(`Since (${zone})`, moment(lease.acquiredAt)),
    fact('Time left', timeLeft(lease)),
    lease.value && fact('Value', code(userLines(lease.value)), 'wide')),
  revokeButton(lease, context));

/** @param {Cooldown} cooldown */
const coolingDown = ({ until, holder, token }) => empty(`In cooldown until ${moment(until)} (${zone})`,
  ['It follows the tenure of ', holder ? holderText(holder) : `token ${token}`, '. ', code('tenure reset'), ' ends it sooner.']);

/** @type {(lease: Lease) => Child} */
const oneOfMany = lease => [
  holderOf(lease),
  lease.value && remark(code(userLines(lease.value))),
];

/** @type {(slots: Lease[], context: Context) => Child} */
const slotSection = (slots, context) => section('slots', count(slots.length, 'slot'),
  table('slots', ['Slot', 'Holder', ...leaseHeadings], slots.map(lease => ({
    key: lease.name,
    cells: [link({ name: lease.name }, `#${slotOf(lease.name)}`), oneOfMany(lease), ...leaseCells(lease, context)],
  }))));

/** @type {(heading: string, waiters: Waiter[]) => Child} */
const waiterSection = (heading, waiters) => waiters.length > 0 && section(heading, heading,
  table('waiters', ['Place', 'Holder', 'Waiting for'], waiters.map(({ holder, waited }, i) => ({
    key: `${i}`,
    cells: [`${i + 1}`, holderText(holder), duration(waited)],
  }))));
