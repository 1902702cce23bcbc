// The dialog that confirms a revoke. Each lease gets an element of its own, so that a late reply
// cannot touch another's.

import { byId, find, html, say, update } from './dom.js';
import { byWhomAndWhy, revoke } from './revoke.js';
import { closeDialog, openDialog } from './router.js';
import { toast } from './toasts.js';
import { code, holderText, nameText } from './widgets.js';

/**
 * @import { Lease } from '../wire.js'
 * @import { Route } from './address.js'
 */

const maxReasonBytes = 256;

/** @param {{ name: string, token: string }} lease */
const keyOf = ({ name, token }) => `${token} ${name}`;

/** @type {Map<string, HTMLDialogElement>} Those whose calls are out. Opening one again shows it as it was. */
const busy = new Map();
/** @type {{ key: string, dialog: HTMLDialogElement } | undefined} */
let shown;
/** @type {() => void} */
let refresh;

/** @param {() => void} refreshPage */
export function startRevokeDialogs(refreshPage) {
  refresh = refreshPage;
  byId('view').addEventListener('click', ({ target }) => {
    if (!(target instanceof HTMLElement && target.matches('button.revoke'))) return;
    const { name = '', token = '' } = target.dataset;
    openDialog({ name, token });
  });
}

/**
 * Shows the dialog that the route asks for, and no other.
 * @param {Route['revoke']} wanted
 * @param {Lease[]} [leases] Those on the page that may be revoked, once it has loaded.
 */
export function showRevokeDialog(wanted, leases) {
  const key = wanted && keyOf(wanted);
  if (key === shown?.key) return;
  const before = shown?.dialog;
  shown = undefined;
  before?.close();
  before?.remove();
  if (!key || !leases) return;
  const lease = leases.find(each => keyOf(each) === key);
  if (!lease) {
    toast('warn', [nameText(wanted.name), ': there is no such lease here for you to revoke.']);
    return closeDialog();
  }
  shown = { key, dialog: busy.get(key) ?? makeDialog(lease) };
  document.body.append(shown.dialog);
  shown.dialog.showModal();
}

/** Closes the dialog, and keeps the replies that are still to come off the screen. */
export function forgetRevokes() {
  showRevokeDialog(undefined);
  busy.clear();
}

/** @param {Lease} lease Fixed from now on, so that a successor is never the one revoked. */
function makeDialog(lease) {
  const dialog = find('dialog', HTMLDialogElement, document.importNode(find('#revoke-template', HTMLTemplateElement).content, true));
  /** @param {string} selector */
  const part = selector => find(selector, HTMLElement, dialog);
  const reason = find('#reason', HTMLInputElement, dialog);
  const force = find('#force', HTMLInputElement, dialog);
  const verb = lease.revoked ? 'Free' : 'Revoke';

  update(part('h2'), [`${verb} `, lease.shared && 'one reader of ', nameText(lease.name), '?']);
  update(part('#revoke-held'), ['Held by ', html('strong', {}, holderText(lease.holder)), ' with token ', code(lease.token)]);
  say(part('#revoke-effect'), lease.revoked
    ? ['It is already revoked', lease.revocation && [' ', byWhomAndWhy(lease.revocation)], html('br'), 'If you free it at once, your reason replaces that one.']
    : ['Renewals stop. The lease ends when its holder releases it or its time runs out.', lease.shared && ' Other readers keep theirs.']);
  force.required = lease.revoked; // Without it, a second revoke does nothing.

  function checkReason() {
    const bytes = new TextEncoder().encode(reason.value.trim()).length;
    const tooLong = bytes > maxReasonBytes && `${bytes} bytes is too long: the limit is ${maxReasonBytes}.`;
    reason.setCustomValidity(tooLong || (bytes === 0 ? 'Give a reason.' : ''));
    part('#reason-limit').classList.toggle('bad', Boolean(tooLong));
    update(part('#reason-limit'), tooLong || `Required. ${bytes} of at most ${maxReasonBytes} bytes.`);
  }

  /** @param {boolean} sent */
  function showSent(sent) {
    reason.readOnly = force.disabled = sent;
    part('#revoke-confirm').ariaDisabled = `${sent}`;
    part('#revoke-sent').hidden = !sent;
    update(part('#revoke-confirm'), sent ? 'Revoking…' : verb);
    update(part('#revoke-cancel'), sent ? 'Close' : 'Cancel');
  }

  async function send() {
    const key = keyOf(lease);
    if (busy.has(key)) return;
    busy.set(key, dialog);
    if (document.activeElement === force) reason.focus(); // It is about to be disabled.
    showSent(true);
    say(part('#revoke-problem'), undefined);
    const { done, message } = await revoke(lease, { reason: reason.value.trim(), force: force.checked });
    if (!busy.delete(key)) return;
    refresh();
    if (dialog.open && !done) {
      showSent(false);
      return say(part('#revoke-problem'), message);
    }
    toast(done ? 'good' : 'bad', [html('strong', {}, nameText(lease.name)), ': ', message]);
    if (dialog.open) closeDialog();
  }

  reason.addEventListener('input', checkReason);
  part('form').addEventListener('submit', event => {
    event.preventDefault();
    void send();
  });
  part('#revoke-cancel').addEventListener('click', closeDialog);
  dialog.addEventListener('cancel', event => {
    event.preventDefault(); // The address closes it.
    closeDialog();
  });
  checkReason();
  showSent(false);
  return dialog;
}
