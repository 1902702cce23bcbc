// The pieces that the views are made of.

import { addressOf } from './address.js';
import { html } from './dom.js';
import { baseOf } from './names.js';
import { userText } from './text.js';

/**
 * @import { Child, Children } from './dom.js'
 * @typedef {'plain' | 'accent' | 'good' | 'warn' | 'bad'} Tone
 * @typedef {{ key: string, cells: Children, kind?: string }} Row Its key ties it to its subject across updates.
 */

/**
 * Each cell carries its heading, which a narrow screen shows above it.
 * @param {string} kind
 * @param {string[]} headings
 * @param {Row[]} rows
 */
export const table = (kind, headings, rows) =>
  html('div', { class: 'card scroll', 'data-key': kind },
    html('table', { class: kind },
      html('thead', {}, html('tr', {}, headings.map(heading => html(heading ? 'th' : 'td', {}, heading)))),
      html('tbody', {}, rows.map(row => html('tr', { 'data-key': row.key, class: row.kind ?? '' },
        headings.map((heading, i) => html('td', { 'data-heading': heading }, row.cells[i])))))));

/** @type {(key: string, heading: string, ...content: Children) => HTMLElement} */
export const section = (key, heading, ...content) => html('section', { 'data-key': key }, html('h2', {}, heading), content);

/** @type {(tone: Tone, text: string) => Child} */
export const badge = (tone, text) => [html('span', { class: `badge ${tone}` }, text), ' '];

/** @type {(...content: Children) => HTMLElement} */
export const quiet = (...content) => html('span', { class: 'quiet' }, content);

/**
 * A line of its own beneath the main thing in a cell.
 * @type {(...content: Children) => HTMLElement}
 */
export const remark = (...content) => html('div', { class: 'remark' }, content);

/** @type {(...content: Children) => HTMLElement} */
export const code = (...content) => html('code', {}, content);

/** @type {(term: string, detail: Child, kind?: string) => HTMLElement} */
export const fact = (term, detail, kind = '') =>
  html('div', { class: kind, 'data-key': term }, html('dt', {}, term), html('dd', {}, detail));

/** @type {(headline: Child, ...paragraphs: Children) => HTMLElement} */
export const empty = (headline, ...paragraphs) =>
  html('div', { class: 'card empty' }, html('strong', {}, headline), paragraphs.map(text => text && html('p', {}, text)));

/** @type {(route: Parameters<typeof addressOf>[0], ...content: Children) => HTMLElement} */
export const link = (route, ...content) => html('a', { href: addressOf(route) }, content);

/**
 * A slot's number follows its name, whichever way the name is written.
 * @type {(name: string) => Child}
 */
export const nameText = name => [userText(baseOf(name)), name.slice(baseOf(name).length) && userText(name.slice(baseOf(name).length))];

/** @param {string} name */
export const nameLink = name => link({ name }, nameText(name));

/** @param {string} holder */
export const holderText = holder => (holder ? userText(holder) : quiet('unnamed'));
