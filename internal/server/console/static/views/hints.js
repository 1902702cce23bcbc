// What the reader may have meant, when what they asked for is not there.

import { read, readJobsIfAny } from '../api.js';
import { baseOf } from '../names.js';
import { tidy, userText } from '../text.js';
import { empty, link, nameLink } from '../widgets.js';

/**
 * @import { Route } from '../address.js'
 * @import { Child } from '../dom.js'
 * @import { Context } from '../panel.js'
 */

const suggestions = 3;

/**
 * A name may really end in a space, so this asks and does not correct.
 * @type {(text: string, linkTo: (tidied: string) => Child) => Child}
 */
function didYouMean(text, linkTo) {
  const tidied = tidy(text);
  return tidied !== text && tidied !== '' && ['This has spaces or unseen characters. Did you mean ', linkTo(tidied), '?'];
}

/**
 * @param {string} noun
 * @param {Partial<Route> & { prefix: string }} search
 * @param {Child} [hint]
 */
export const nothingBegins = (noun, search, hint) => empty(
  [`No ${noun} begins with “`, userText(search.prefix), '”'],
  hint,
  didYouMean(search.prefix, prefix => link({ ...search, prefix }, userText(prefix))) || link({ name: search.prefix }, 'See the history of this name'));

/**
 * Returns paragraphs for the page of a name that nobody holds.
 * @param {string} name
 * @param {Context} context
 * @returns {Promise<Child[]>}
 */
export async function nearNames(name, context) {
  const { leases } = await read('LeaseService/List', { prefix: name, pageSize: suggestions + 1 }, context);
  const longer = [...new Set(leases.map(lease => baseOf(lease.name)))].filter(other => other !== baseOf(name));
  return [didYouMean(name, nameLink), examples('Held names', longer, { prefix: name }), await nearJobs(name, context)];
}

/**
 * Between its runs a job is not held, so a search of the leases does not find it.
 * @param {string} prefix
 * @param {Context} context
 */
export async function nearJobs(prefix, context) {
  const jobs = await readJobsIfAny({ prefix, pageSize: suggestions }, context);
  return examples('Jobs’ names', jobs.map(job => job.name), { view: 'jobs', prefix });
}

/** @type {(what: string, names: string[], all: Partial<Route>) => Child} */
const examples = (what, names, all) => names.length > 0 && [
  `${what} begin with it, such as `, names.slice(0, suggestions).map((name, i) => [i > 0 && ', ', nameLink(name)]),
  '. ', link(all, 'List them all'), '.',
];
