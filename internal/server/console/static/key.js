// The form that asks for an access key.

import { accessKey, asFailure, call } from './api.js';
import { byId, find, say } from './dom.js';

const form = find('#key-form', HTMLFormElement);
const field = find('#key', HTMLInputElement);
const button = find('button', HTMLButtonElement, form);
const notAccepted = 'That key is not accepted.';

export const askingForKey = () => !form.hidden;

/**
 * Forgets the key and asks for another.
 * @param {{ refused: boolean }} why
 */
export function askForKey({ refused }) {
  say(byId('key-problem'), refused && accessKey.get() !== null && notAccepted);
  accessKey.forget();
  form.hidden = false;
  field.focus();
}

/**
 * The form stays until the server has said yes to a key. A node with no leader cannot say no.
 * @param {() => void} accepted
 */
export function startKeyForm(accepted) {
  form.addEventListener('submit', async event => {
    event.preventDefault();
    if (button.ariaDisabled) return;
    [button.ariaDisabled, button.textContent] = ['true', 'Checking…'];
    const key = field.value.trim();
    const problem = await problemWith(key);
    [button.ariaDisabled, button.textContent] = [null, 'Continue'];
    say(byId('key-problem'), problem);
    if (problem) return field.select();
    accessKey.set(key);
    form.reset();
    form.hidden = true;
    accepted();
  });
}

/** @param {string} key */
async function problemWith(key) {
  if (!/^[ -~]+$/.test(key)) return 'A key is one line of ASCII. Paste the key alone.';
  try {
    await call('AdminService/Status', {}, { key });
    return undefined;
  } catch (error) {
    const { code, message } = asFailure(error);
    return code === 'unauthenticated' ? notAccepted : message;
  }
}
