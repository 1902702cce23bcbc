// Tells how something that the reader did has turned out, whatever view they have moved on to.

import { byId, html } from './dom.js';

/**
 * @import { Child } from './dom.js'
 * @import { Tone } from './widgets.js'
 */

const goodNewsMs = 8000;

/**
 * Bad news stays until it is dismissed.
 * @param {Tone} tone
 * @param {Child} message
 */
export function toast(tone, message) {
  const dismiss = html('button', {}, 'Dismiss');
  const element = html('div', { class: `notice ${tone}` }, html('div', {}, message), dismiss);
  dismiss.addEventListener('click', () => element.remove());
  if (tone === 'good') setTimeout(() => element.remove(), goodNewsMs);
  byId('toasts').append(element);
}

export const clearToasts = () => byId('toasts').replaceChildren();
