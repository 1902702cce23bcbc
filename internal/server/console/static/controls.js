// The search box, "Who held it at" and the pagers. They show the route, and ask for another.

import { byId, find } from './dom.js';
import { periodForAddress, periodForReading } from './period.js';
import { currentRoute, open, typed } from './router.js';

/** @import { Route } from './address.js' */

const search = find('#prefix', HTMLInputElement);
const at = find('#at', HTMLInputElement);

// No name has a control character, but one copied from a table may end in a tab.
const searched = () => search.value.replace(/\p{Cc}/gu, '');

/** @type {string | undefined} */
let nextPage;

export function startControls() {
  search.addEventListener('input', () => typed({ view: currentRoute().view === 'jobs' ? 'jobs' : 'leases', prefix: searched() }, search));
  byId('search').addEventListener('submit', event => {
    event.preventDefault();
    if (searched()) open({ name: searched() });
  });
  addEventListener('keydown', event => {
    const typing = event.target instanceof Element && event.target.matches('input, dialog, dialog *');
    if (event.key !== '/' || typing || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    search.focus();
    search.select();
  });
  at.addEventListener('input', () => typed({ name: currentRoute().name, at: periodForAddress(at.value) }, at));
  byId('skip').addEventListener('click', () => byId('history-title').focus());
  for (const button of document.querySelectorAll('.pager button')) {
    button.addEventListener('click', () => button.ariaDisabled === 'true' || turnPage(button.className));
  }
}

/**
 * Whichever pager was used, the reader ends up at the one above the new rows.
 * @param {string} direction
 */
function turnPage(direction) {
  const route = currentRoute();
  const pages = direction === 'next' && nextPage ? [...route.pages, nextPage] : route.pages.slice(0, -1);
  open({ ...route, pages }, find(`${route.view === 'name' ? '#history-pager' : '#top-pager'} .${direction}`, HTMLElement));
}

/**
 * A field that already means what the route says is left as it was typed.
 * @param {Route} route
 */
export function showFields(route) {
  if (searched() !== route.prefix) search.value = route.prefix;
  if (periodForAddress(at.value) !== route.at) at.value = periodForReading(route.at);
  byId('at-label').hidden = byId('history-section').hidden = route.view !== 'name';
  byId('skip').hidden = route.view !== 'name' || route.at !== '';
}

/**
 * @param {Route} route
 * @param {{ next?: string, loading: boolean }} page
 */
export function showPagers({ view, pages }, { next, loading }) {
  nextPage = next;
  const absent = view === 'name' ? 'top-pager' : 'history-pager';
  for (const pager of document.querySelectorAll('.pager')) {
    // One that is there stays through a load, since it may have the focus.
    const needed = pages.length > 0 || next || (loading && !pager.hasAttribute('hidden'));
    pager.toggleAttribute('hidden', pager.id === absent || !needed);
    find('.previous', HTMLElement, pager).ariaDisabled = `${pages.length === 0}`;
    find('.next', HTMLElement, pager).ariaDisabled = `${!next}`;
    find('span', HTMLElement, pager).textContent = `Page ${pages.length + 1}`;
  }
}
