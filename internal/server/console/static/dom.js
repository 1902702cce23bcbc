// Builds and updates elements. Strings only ever become text nodes.

export const byId = id => document.getElementById(id);

// visible spells out the characters that would hide or reorder other text.
export const visible = text =>
  text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, c => `\\u${c.codePointAt(0).toString(16).padStart(4, '0')}`);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...nodes(children));
  return element;
}

// nodes flattens children and skips the false ones, so that `test && child` works.
const nodes = children =>
  children.flat(Infinity).filter(Boolean).map(child => (child instanceof Node ? child : new Text(visible(child))));

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

export const table = (kind, headings, rows) =>
  html('div', { class: 'card scroll' },
    html('table', { class: kind },
      html('thead', {}, html('tr', {}, headings.map(heading => html('th', { scope: 'col' }, heading)))),
      html('tbody', {}, rows)));

// A row's key ties it to its subject across updates.
export const row = (key, ...cells) => html('tr', { 'data-key': key }, cells.map(cell => html('td', {}, cell)));

export const badge = (tone, text) => html('span', { class: `badge ${tone}` }, text);

export const empty = (headline, ...more) => html('div', { class: 'card empty' }, html('strong', {}, headline), more);

export function say(element, text) {
  element.hidden = !text;
  update(element, [text]);
}

// update makes parent's children like fresh, changing as little as it can, so
// that focus and selected text outlive a refresh.
export function update(parent, fresh) {
  const wanted = identify(nodes(fresh));
  const present = identify(parent.childNodes);
  for (const [identity, node] of present) {
    if (!wanted.has(identity)) node.remove();
  }
  let next = parent.firstChild;
  for (const [identity, model] of wanted) {
    const kept = present.get(identity);
    if (kept) imitate(kept, model);
    if (kept === next) next = next.nextSibling;
    else parent.insertBefore(kept ?? model, next);
  }
}

function identify(siblings) {
  const identities = new Map();
  for (const node of siblings) {
    let identity = `${node.nodeName} ${node.dataset?.key ?? ''}`;
    while (identities.has(identity)) identity += '\n';
    identities.set(identity, node);
  }
  return identities;
}

function imitate(node, model) {
  if (node instanceof Text) {
    if (node.data !== model.data) node.data = model.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  update(node, [...model.childNodes]);
}
