// Puts the page together: the route says what each panel shows, and the panels' states say the rest.

import { accessKey } from './api.js';
import { forgetCluster } from './cluster.js';
import { showFields, showPagers, startControls } from './controls.js';
import { byId, html, say, update } from './dom.js';
import { askForKey, askingForKey, startKeyForm } from './key.js';
import { baseOf, isSlot } from './names.js';
import { Panel } from './panel.js';
import { forgetRevokes, showRevokeDialog, startRevokeDialogs } from './revoke_dialog.js';
import { currentRoute, restorePlace, startRouter } from './router.js';
import { plainText, userText } from './text.js';
import { clearToasts } from './toasts.js';
import { jobsSource } from './views/jobs.js';
import { leasesSource } from './views/leases.js';
import { nameSource } from './views/name.js';
import { nodesSource, summarySource } from './views/nodes.js';
import { tenuresSource, tenuresTitle } from './views/tenures.js';
import { badge, empty, nameLink, nameText } from './widgets.js';

/**
 * @import { Route } from './address.js'
 * @import { Failure } from './api.js'
 */

const titles = { leases: 'Leases', jobs: 'Jobs', nodes: 'Nodes' };
const sources = { leases: leasesSource, jobs: jobsSource, nodes: nodesSource, name: nameSource };

/** @param {Failure} [failure] */
function placeholder(failure) {
  if (!failure) return html('div', { class: 'card empty loading', 'data-key': 'loading' }, 'Loading…');
  return html('div', { role: 'alert', 'data-key': 'failure' }, empty('This cannot be shown', [userText(failure.message), !failure.refused && ' Trying again.']));
}

const summary = new Panel(byId('summary'), () => undefined, showState);
const view = new Panel(byId('view'), placeholder, showState);
const tenures = new Panel(byId('history'), placeholder, showState);
const panels = [view, tenures, summary];

/** @type {Element | undefined} */
let lastFocused;

/** @param {Route} route */
function showRoute(route) {
  const locked = askingForKey();
  document.body.classList.toggle('locked', locked);
  byId('forget-key').hidden = !accessKey.get();
  document.title = locked ? 'Tenure' : `${route.view === 'name' ? plainText(route.name) : titles[route.view]} · Tenure`;
  update(byId('title'), route.view === 'name' ? nameText(route.name) : titles[route.view]);
  say(byId('subtitle'), isSlot(route.name) && ['A slot of ', nameLink(baseOf(route.name))]);
  update(byId('history-title'), tenuresTitle(route));
  for (const tab of Object.keys(titles)) byId(`to-${tab}`).ariaCurrent = tab === route.view ? 'page' : null;
  showFields(route);

  summary.show(locked ? undefined : summarySource);
  // Beside the answer for another moment, today's holder would be mistaken for it.
  view.show(locked || (route.view === 'name' && route.at) ? undefined : sources[route.view](route));
  tenures.show(locked || route.view !== 'name' ? undefined : tenuresSource(route));
  showState();
}

function showState() {
  if (panels.some(panel => panel.failure?.code === 'unauthenticated')) return lock({ refused: true });
  const route = currentRoute();
  const paged = route.view === 'name' ? tenures : view;
  const warning = view.warning ?? tenures.warning;
  say(byId('problem'), warning && userText(warning));
  say(byId('connection'), summary.failure && badge('bad', summary.failure.code === 'disconnected' ? 'disconnected' : 'unavailable'));
  showPagers(route, { next: paged.answer?.nextPage, loading: paged.state === 'loading' });
  if (askingForKey()) return;
  if (view.state !== 'loading' && tenures.state !== 'loading') restorePlace();
  showRevokeDialog(route.revoke, view.answer && (view.answer.leases ?? []));
  // What had the focus has gone, as a lease's row does when the lease ends.
  if (lastFocused && !lastFocused.checkVisibility()) byId('title').focus({ preventScroll: true });
}

/**
 * Takes off the page all that the key was shown. It needs no server.
 * @param {{ refused: boolean }} why
 */
function lock(why) {
  forgetRevokes();
  forgetCluster();
  clearToasts();
  askForKey(why);
  showRoute(currentRoute());
}

function refresh() {
  for (const panel of panels) void panel.refresh();
}

addEventListener('focusin', () => (lastFocused = document.activeElement ?? undefined));
document.addEventListener('visibilitychange', () => document.hidden || refresh());
byId('forget-key').addEventListener('click', () => lock({ refused: false }));
startKeyForm(() => showRoute(currentRoute()));
startControls();
startRevokeDialogs(refresh);
startRouter(showRoute);
