// Chooses the view from the address, and keeps it fresh.

import { accessKey, call } from './api.js';
import { badge, byId, say, update, visible } from './dom.js';
import { moment } from './format.js';
import { leasesView } from './leases.js';
import { nameView } from './name.js';
import { nodesView, summary } from './nodes.js';
import { offerRevoke } from './revoke.js';

const refreshMs = 1000;
const typingPauseMs = 150;

let route;
let pageTokens = []; // One for each page after the first, up to the one shown.
let nextPageToken;
let shownAt; // When the view last had an answer.
let timer;
let latest = 0; // Numbers the refreshes, so that an overtaken one is dropped.

function navigate() {
  const params = new URLSearchParams(location.hash.slice(1));
  const name = params.get('name');
  route = { name, nodes: !name && params.has('nodes'), prefix: params.get('prefix') ?? '' };
  const title = name || (route.nodes ? 'Nodes' : 'Leases');
  document.title = `${visible(title)} · Tenure`;
  update(byId('title'), [title]);
  update(byId('view'), []);
  byId('to-leases').ariaCurrent = route.nodes ? null : 'page';
  byId('to-nodes').ariaCurrent = route.nodes ? 'page' : null;
  byId('search').hidden = name || route.nodes;
  byId('at-label').hidden = !name;
  byId('prefix').value = route.prefix;
  byId('at').value = '';
  shownAt = undefined;
  turnTo([]);
}

function turnTo(tokens, delayMs = 0) {
  pageTokens = tokens;
  nextPageToken = undefined;
  schedule(delayMs);
}

function schedule(delayMs) {
  latest++;
  clearTimeout(timer);
  timer = setTimeout(refresh, delayMs);
}

async function load(status) {
  if (route.nodes) return nodesView(await status);
  if (!route.name) return leasesView(route.prefix, pageTokens.at(-1));
  const at = byId('at').value;
  return nameView(route.name, at ? new Date(at).toISOString() : undefined, pageTokens.at(-1));
}

async function refresh() {
  const mine = latest;
  const asking = call('AdminService/Status', {});
  const [status, view] = await Promise.allSettled([asking, load(asking)]);
  if (mine !== latest) return;

  const locked = view.reason?.code === 'unauthenticated';
  byId('key-form').hidden = !locked;
  byId('page').hidden = locked;
  byId('forget-key').hidden = locked || !accessKey.get();
  update(byId('summary'), status.value ? summary(status.value) : [status.reason.code === 'disconnected' && badge('bad', 'disconnected')]);
  if (locked) return askForKey();
  if (view.value) show(view.value);
  else showFailure(view.reason);
  if (!document.hidden) schedule(refreshMs);
}

function show(view) {
  shownAt = Date.now();
  nextPageToken = view.nextPageToken;
  update(byId('view'), [view.content]);
  byId('view').classList.remove('outdated');
  say(byId('problem'), view.stale && 'No leader answers. This is one node’s own copy, and may be out of date.');
  byId('pager').hidden = pageTokens.length === 0 && !nextPageToken;
  byId('previous').ariaDisabled = pageTokens.length === 0;
  byId('next').ariaDisabled = !nextPageToken;
  update(byId('page-number'), [`Page ${pageTokens.length + 1}`]);
}

function showFailure({ code, message }) {
  if (code === 'invalid_argument' || code === 'permission_denied') {
    show({ content: [] });
    say(byId('problem'), message);
    return;
  }
  byId('view').classList.add('outdated');
  say(byId('problem'), `${message}. Trying again${shownAt ? `; what you see is from ${moment(shownAt)}` : ''}.`);
}

function askForKey() {
  say(byId('problem'), accessKey.get() && 'That key is not accepted.');
  accessKey.forget();
  update(byId('view'), []);
  byId('revoke').close();
  byId('key').focus();
}

byId('key-form').addEventListener('submit', event => {
  event.preventDefault();
  const key = byId('key').value.trim();
  if (!/^[ -~]+$/.test(key)) return say(byId('problem'), 'A key is one line of ASCII. Paste the key alone.');
  accessKey.set(key);
  event.target.reset();
  schedule(0);
});

byId('forget-key').addEventListener('click', () => {
  accessKey.forget();
  schedule(0);
});

byId('prefix').addEventListener('input', ({ target }) => {
  route.prefix = target.value;
  history.replaceState(null, '', `#${new URLSearchParams({ prefix: route.prefix })}`);
  turnTo([], typingPauseMs);
});

byId('search').addEventListener('submit', event => {
  event.preventDefault();
  if (route.prefix) location.hash = new URLSearchParams({ name: route.prefix });
});

function turnPage(tokens) {
  turnTo(tokens);
  scrollTo(0, 0);
}

byId('at').addEventListener('change', () => turnTo([]));
byId('previous').addEventListener('click', () => pageTokens.length > 0 && turnPage(pageTokens.slice(0, -1)));
byId('next').addEventListener('click', () => nextPageToken && turnPage([...pageTokens, nextPageToken]));

addEventListener('keydown', event => {
  if (event.key !== '/' || event.target.matches('input') || byId('search').hidden) return;
  event.preventDefault();
  byId('prefix').focus();
});

addEventListener('hashchange', () => {
  navigate();
  byId('title').focus();
});
document.addEventListener('visibilitychange', () => !document.hidden && schedule(0));

offerRevoke(() => schedule(0));
navigate();
