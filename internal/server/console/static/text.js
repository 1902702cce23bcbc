// Shows users' text: names, holders, values, notes and reasons. All of it passes through here, so
// that none of it is hidden, and none of it reorders what stands beside it.

import { html } from './dom.js';

// The first alternative steps over emoji, which have joiners of their own.
const unseen = String.raw`\p{RGI_Emoji}|(?<unseen>[\p{Cc}\p{Cf}\p{Default_Ignorable_Code_Point}\u2800[\p{Z}--\x20]]`;
const inOneLine = new RegExp(`${unseen}|^ +| +$)`, 'gv');
const inManyLines = new RegExp(String.raw`\r?\n|\t|${unseen})`, 'gv');
// Nearly all text is like this, and matching emoji is slow.
const plainAscii = /^[!-~]([ -~]*[!-~])?$/;

/** @param {string} found */
const spell = found =>
  found.startsWith(' ') ? '␣'.repeat(found.length) : `U+${found.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}`;

/**
 * @template Mark
 * @param {string} text
 * @param {RegExp} pattern
 * @param {(spelling: string) => Mark} mark
 */
function marked(text, pattern, mark) {
  if (plainAscii.test(text)) return [text];
  const parts = [];
  let from = 0;
  for (const { groups, index } of text.matchAll(pattern)) {
    if (!groups?.unseen) continue;
    parts.push(text.slice(from, index), mark(spell(groups.unseen)));
    from = index + groups.unseen.length;
  }
  return [...parts, text.slice(from)];
}

/** @param {string} spelling */
const mark = spelling => html('span', { class: 'unseen', dir: 'ltr' }, spelling);

/**
 * For a name or a label, in which even a space at the end matters.
 * @param {string} text
 */
export const userText = text => html('bdi', {}, marked(text, inOneLine, mark));

/**
 * For a value, a note or a reason, whose lines and tabs are kept.
 * @param {string} text
 */
export const userLines = text => html('bdi', { class: 'lines' }, marked(text, inManyLines, mark));

/**
 * For a title or an attribute, which cannot hold elements.
 * @param {string} text
 */
export const plainText = text =>
  plainAscii.test(text) ? text : `\u2068${marked(text, inOneLine, spelling => `[${spelling}]`).join('')}\u2069`;

/**
 * Returns text without the spaces and unseen characters that come along when it is pasted.
 * @param {string} text
 */
export const tidy = text => marked(text, inOneLine, () => '').join('').trim();
