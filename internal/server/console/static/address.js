// The page's whole state, and how it is written in the address.

/**
 * @typedef {object} Route
 * @property {'leases' | 'jobs' | 'nodes' | 'name'} view
 * @property {string} name
 * @property {string} prefix
 * @property {string} at What "Who held it at" asks about.
 * @property {string[]} pages Where each page after the first begins, up to the one shown.
 * @property {{ name: string, token: string }} [revoke] The lease whose dialog is open.
 */

/**
 * @param {string} hash
 * @returns {Route}
 */
export function parseAddress(hash) {
  const params = new URLSearchParams(hash.slice(1));
  const [name, prefix, at, revoke, token] = ['name', 'prefix', 'at', 'revoke', 'token'].map(key => params.get(key) ?? '');
  const view = name ? 'name' : /** @type {const} */ (['jobs', 'nodes']).find(word => params.has(word)) ?? 'leases';
  return { view, name, prefix, at, pages: params.getAll('page'), revoke: revoke ? { name: revoke, token } : undefined };
}

/** @param {Partial<Route>} route */
export function addressOf({ view, name, prefix, at, pages = [], revoke }) {
  const pairs = [['name', name], ['prefix', prefix], ['at', at], ...pages.map(page => ['page', page]), ['revoke', revoke?.name], ['token', revoke?.token]];
  const parts = pairs.flatMap(([key, value]) => (value ? `${key}=${escapeValue(value)}` : []));
  return `#${(view === 'jobs' || view === 'nodes' ? [view, ...parts] : parts).join('&')}`;
}

/**
 * Slashes and colons mean nothing here, and names and times are full of them.
 * @param {string} value
 */
const escapeValue = value => encodeURIComponent(value.toWellFormed()).replace(/%2F|%3A/g, decodeURIComponent);
