// Keeps the page and the browser's history in step. Nothing else changes what is shown: a control
// asks for another route, and the page follows the address.

import { addressOf, parseAddress } from './address.js';
import { byId } from './dom.js';

/** @import { Route } from './address.js' */

/**
 * What an entry in the history keeps besides its address.
 * @typedef {object} Entry
 * @property {number} [scrollY]
 * @property {string} [focus] A selector.
 * @property {string} [typedIn] The id of the field whose typing made the entry.
 * @property {boolean} [overPage] It is a dialog, and the entry before it is the page beneath.
 */

const scrollPauseMs = 100;

let route = parseAddress(location.hash);
/** @type {(route: Route) => void} */
let show;
/** @type {Entry | undefined} Where the reader was, until there is something there to return to. */
let returningTo;
let closingDialog = false;
let scrollTimer = 0;

export const currentRoute = () => route;

/** @returns {Entry} */
const entry = () => history.state ?? {};

/** @param {Route} of */
const pageOf = of => addressOf({ ...of, revoke: undefined });

/** @param {(route: Route) => void} showRoute */
export function startRouter(showRoute) {
  show = showRoute;
  history.scrollRestoration = 'manual'; // The browser would do it before the rows have come.
  addEventListener('popstate', () => {
    closingDialog = false;
    if (pageOf(parseAddress(location.hash)) !== pageOf(route)) returningTo = { focus: '#title', ...entry() };
    follow();
  });
  addEventListener('scroll', () => {
    clearTimeout(scrollTimer);
    scrollTimer = setTimeout(notePlace, scrollPauseMs);
  });
  addEventListener('click', followLink);
  returningTo = history.state ?? undefined;
  follow();
}

function follow() {
  route = parseAddress(location.hash);
  show(route);
}

/** @param {MouseEvent} event */
function followLink(event) {
  const link = event.target instanceof Element && event.target.closest('a');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  open(parseAddress(link.hash));
}

/**
 * @param {Partial<Route>} next
 * @param {Entry} [state]
 */
function push(next, state = {}) {
  notePlace();
  returningTo = undefined;
  if (addressOf(next) !== addressOf(route)) history.pushState(state, '', addressOf(next));
  follow();
}

/**
 * Goes to another page, and takes the reader to its top.
 * @param {Partial<Route>} next
 * @param {HTMLElement} [focus]
 */
export function open(next, focus = byId('title')) {
  push(next);
  scrollTo(0, 0);
  focus.focus();
}

/**
 * Follows a field as it is typed in. All the keystrokes make one entry in the history.
 * @param {Partial<Route>} next
 * @param {HTMLInputElement} field
 */
export function typed(next, field) {
  const state = { typedIn: field.id };
  if (entry().typedIn !== field.id) return push(next, state);
  returningTo = undefined;
  history.replaceState(state, '', addressOf(next));
  follow();
}

/** @param {Route['revoke']} revoke */
export const openDialog = revoke => push({ ...route, revoke }, { overPage: true, scrollY });

export function closeDialog() {
  if (!route.revoke || closingDialog) return;
  if (entry().overPage) {
    closingDialog = true; // Going back takes a moment, and twice would leave the page.
    history.back();
  } else {
    history.replaceState(entry(), '', pageOf(route));
    follow();
  }
}

function notePlace() {
  if (returningTo) return;
  const { activeElement } = document;
  const href = activeElement?.closest('main a')?.getAttribute('href');
  const focus = href ? `main a[href="${CSS.escape(href)}"]` : `#${activeElement?.id || 'title'}`;
  history.replaceState({ ...entry(), scrollY, focus }, '');
}

/** Puts the reader back where they were. It is called once the page has loaded. */
export function restorePlace() {
  if (!returningTo) return;
  const focus = document.querySelector(returningTo.focus ?? '#title');
  (focus instanceof HTMLElement ? focus : byId('title')).focus({ preventScroll: true });
  scrollTo(0, returningTo.scrollY ?? 0);
  returningTo = undefined;
}
