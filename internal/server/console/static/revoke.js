// The dialog that confirms a revoke.

import { call } from './api.js';
import { byId, html, say, update } from './dom.js';

// offerRevoke handles every revoke button, and calls revoked after a success.
export function offerRevoke(revoked) {
  // Fixed when the dialog opens, so that a successor is never the one revoked.
  let name, token;

  byId('view').addEventListener('click', ({ target }) => {
    if (!target.matches('button.revoke')) return;
    ({ name, token } = target.dataset);
    update(byId('revoke-title'), [`Revoke ${name}?`]);
    update(byId('revoke-held'), ['Held by ', html('strong', {}, target.dataset.holder || 'an unnamed holder'), ' with token ', html('code', {}, token)]);
    say(byId('revoke-problem'), '');
    byId('revoke-form').reset();
    byId('revoke').showModal();
  });

  byId('revoke-cancel').addEventListener('click', () => byId('revoke').close());

  byId('revoke-form').addEventListener('submit', async event => {
    event.preventDefault();
    try {
      await call('LeaseService/Revoke', { name, token, reason: byId('reason').value.trim(), force: byId('force').checked, by: 'console' });
    } catch (failure) {
      say(byId('revoke-problem'), failure.message);
      return;
    }
    byId('revoke').close();
    revoked();
  });
}
