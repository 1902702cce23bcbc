// Scheduled jobs: the list of them, and the card on a job's own page.

import { addressOf } from '../address.js';
import { call } from '../api.js';
import { html } from '../dom.js';
import { count, duration, fromNow, moment, zone } from '../format.js';
import { userLines, userText } from '../text.js';
import { badge, code, empty, fact, holderText, link, nameLink, quiet, remark, section, table } from '../widgets.js';
import { nothingBegins } from './hints.js';
import { legend, strip } from './strip.js';

/**
 * @import { Job, JobRun, Timestamp } from '../../wire.js'
 * @import { Route } from '../address.js'
 * @import { Child } from '../dom.js'
 * @import { Context, Source } from '../panel.js'
 */

const pageSize = 100;

/** @type {(route: Route) => Source} */
export const jobsSource = ({ view, prefix, pages }) => ({
  question: addressOf({ view, prefix, pages }),
  async load(context) {
    const { jobs, nextPageToken } = await call('LeaseService/Jobs', { prefix, pageSize, pageToken: pages.at(-1) }, context);
    return { content: jobs.length > 0 ? [jobTable(jobs, context.now()), legend()] : noJobs(prefix, pages), nextPage: nextPageToken };
  },
});

/** @type {(prefix: string, pages: string[]) => Child} */
function noJobs(prefix, pages) {
  if (pages.length > 0) return empty('The jobs on this page have been forgotten', link({ view: 'jobs', prefix }, 'Go to the first page'));
  if (prefix) return nothingBegins('job’s name', { view: 'jobs', prefix });
  return empty('No job has run', ['Try ', code('tenure run demo --schedule @hourly -- date'), ' and it will appear here.']);
}

/** @type {(jobs: Job[], now: number) => Child} */
const jobTable = (jobs, now) => table('jobs', ['Job', 'State', 'Recent runs', 'Last success', 'Last failure', 'Next'], jobs.map(job => ({
  key: job.name,
  cells: [
    [nameLink(job.name), remark(schedule(job))],
    state(job),
    html('a', { href: addressOf({ name: job.name }), tabindex: -1 }, strip(job.recent)), // The name's link serves the keyboard.
    lastRun(job.lastSuccess, now),
    lastRun(job.lastFailure, now),
    job.nextAt ? relative(job.nextAt, now) : quiet('never'),
  ],
})));

/** @type {(job: Job, context: Context) => Child} */
export function jobCard(job, context) {
  /** @param {JobRun} [run] */
  const inFull = run => (run?.endedAt ? [moment(run.endedAt), howAndWhere(run), run.note && remark(userLines(run.note))] : quiet('none'));
  const { retries } = job.schedule;
  return section('job', 'Job', html('div', { class: 'card holding job' }, html('dl', {},
    fact('Schedule', [schedule(job), retries !== undefined && remark(`at most ${count(retries + 1, 'attempt')}`)]),
    fact('State', state(job)),
    fact('Last success', inFull(job.lastSuccess)),
    fact('Last failure', inFull(job.lastFailure)),
    fact(`Next (${zone})`, job.nextAt ? [moment(job.nextAt), remark(fromNow(job.nextAt, context.now()))] : quiet('never')),
    fact('Recent runs', [strip(job.recent), legend()], 'wide'))));
}

/** @type {(job: Job) => Child} */
const schedule = ({ schedule: { expression, timeZone } }) => [code(userText(expression)), ' ', quiet(userText(timeZone || 'UTC'))];

/** @type {(job: Job) => Child} */
const state = ({ running, failing, late, lateness }) => [
  running && badge('accent', 'running'),
  failing && badge('bad', 'failing'),
  late && badge('warn', `late by ${duration(lateness)}`),
  !running && !failing && !late && badge('good', 'on time'),
  running && remark(`${duration(running.duration)} on `, holderText(running.holder)),
];

/** @type {(time: Timestamp, now: number) => Child} */
const relative = (time, now) => html('time', { datetime: time, title: `${moment(time)} (${zone})` }, fromNow(time, now));

/** @type {(run: JobRun) => Child} */
const howAndWhere = run => remark(run.end === 'released' ? 'took' : `${run.end} after`, ` ${duration(run.duration)} on `, holderText(run.holder));

/** @type {(run: JobRun | undefined, now: number) => Child} */
const lastRun = (run, now) => (run?.endedAt ? [relative(run.endedAt, now), howAndWhere(run)] : quiet('none'));
