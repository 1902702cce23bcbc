// Builds and updates elements. Strings only ever become text nodes.

/**
 * What an element can be given to hold. False values are skipped, so that `test && child` works.
 * @typedef {Node | string | false | undefined | Children} Child
 * @typedef {Child[]} Children
 * @typedef {Record<string, string | number | boolean>} Attributes
 */

/**
 * Returns an element that index.html is known to have.
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} [within]
 */
export function find(selector, type, within = document) {
  const element = within.querySelector(selector);
  if (!(element instanceof type)) throw new Error(`${selector} is not an ${type.name}`);
  return element;
}

/** @param {string} id */
export const byId = id => find(`#${id}`, HTMLElement);

/**
 * @param {Child} child
 * @returns {Node[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (!child) return [];
  return [child instanceof Node ? child : new Text(child)];
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes
 * @param {Child} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...nodes(children));
  return element;
}

/** @type {(tag: string, attributes?: Attributes, ...children: Children) => HTMLElement} */
export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Attributes, ...children: Children) => SVGElement} */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

/**
 * Shows a message in an element, or hides the element if there is none.
 * @param {HTMLElement} element
 * @param {Child} message
 */
export function say(element, message) {
  element.hidden = !message;
  update(element, message);
}

/**
 * Makes parent's children like fresh, changing as little as it can, so that focus and selected
 * text outlive a refresh. A data-key attribute ties an element to its subject.
 * @param {Node} parent
 * @param {Child} fresh
 */
export function update(parent, fresh) {
  const wanted = identify(nodes(fresh));
  const present = identify(parent.childNodes);
  for (const [identity, node] of present) {
    if (!wanted.has(identity)) parent.removeChild(node);
  }
  let next = parent.firstChild;
  for (const [identity, model] of wanted) {
    const kept = present.get(identity);
    if (kept) imitate(kept, model);
    if (next && kept === next) next = next.nextSibling;
    else parent.insertBefore(kept ?? model, next);
  }
}

/** @param {Iterable<Node>} siblings */
function identify(siblings) {
  /** @type {Map<string, Node>} */
  const identities = new Map();
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const node of siblings) {
    const kind = `${node.nodeName} ${node instanceof Element ? node.getAttribute('data-key') : ''}`;
    const place = counts.get(kind) ?? 0;
    counts.set(kind, place + 1);
    identities.set(`${place} ${kind}`, node);
  }
  return identities;
}

/**
 * @param {Node} node
 * @param {Node} model
 */
function imitate(node, model) {
  if (!(node instanceof Element && model instanceof Element)) {
    if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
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
