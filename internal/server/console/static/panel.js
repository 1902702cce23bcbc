// The one way in which anything is loaded and kept fresh.

import { asFailure } from './api.js';
import { cluster } from './cluster.js';
import { update } from './dom.js';
import { moment } from './format.js';

/**
 * @import { Lease } from '../wire.js'
 * @import { Failure } from './api.js'
 * @import { Cluster } from './cluster.js'
 * @import { Child } from './dom.js'
 */

/**
 * @typedef {Cluster & { signal: AbortSignal }} Context
 *
 * @typedef {object} Answer
 * @property {Child} content
 * @property {boolean} [stale] It is one node's own copy.
 * @property {string} [nextPage]
 * @property {Lease[]} [leases] Those that it shows.
 *
 * @typedef {object} Source
 * @property {string} question Equal for two sources only if an answer to one answers the other.
 * @property {(context: Context) => Promise<Answer>} load
 */

const refreshMs = 1000;
const slowMs = 2500;

/** A Panel is a part of the page that shows the latest answer to one question, and never one to another. */
export class Panel {
  /** @type {Answer | undefined} */
  answer;
  /** @type {Failure | undefined} Why the latest try failed. */
  failure;

  #element;
  #placeholder;
  #changed;
  /** @type {Source | undefined} */
  #source;
  #answeredAt = 0;
  #slow = false;
  #timer = 0;
  #loading = new AbortController();

  /**
   * @param {HTMLElement} element
   * @param {(failure?: Failure) => Child} placeholder What it shows while it has no answer.
   * @param {() => void} changed
   */
  constructor(element, placeholder, changed) {
    this.#element = element;
    this.#placeholder = placeholder;
    this.#changed = changed;
  }

  /** @returns {'empty' | 'loading' | 'fresh' | 'stale' | 'slow' | 'failed'} */
  get state() {
    if (!this.#source) return 'empty';
    if (this.failure) return 'failed';
    if (!this.answer) return 'loading';
    if (this.#slow) return 'slow';
    return this.answer.stale ? 'stale' : 'fresh';
  }

  /** Says why what it shows is not to be trusted, if so. */
  get warning() {
    if (!this.answer) return undefined;
    const age = `what you see is from ${moment(this.#answeredAt)}`;
    if (this.failure) return `${this.failure.message} Trying again; ${age}.`;
    if (this.#slow) return `The server is slow to answer; ${age}.`;
    return this.answer.stale ? 'No leader answers. This is one node’s own copy, and may be out of date.' : undefined;
  }

  /** @param {Source} [source] Without one, it shows nothing. */
  show(source) {
    if (source?.question === this.#source?.question) return;
    this.#source = source;
    this.answer = this.failure = undefined;
    this.#slow = false;
    this.#draw();
    void this.refresh();
  }

  async refresh() {
    clearTimeout(this.#timer);
    this.#loading.abort();
    const source = this.#source;
    if (!source) return;
    this.#loading = new AbortController();
    const { signal } = this.#loading;
    this.#timer = setTimeout(() => this.#settle({ slow: true }), slowMs);
    try {
      const context = { ...await cluster(), signal };
      const answer = await source.load(context);
      if (signal.aborted) return;
      [this.answer, this.failure, this.#answeredAt] = [answer, undefined, context.now()];
    } catch (error) {
      if (signal.aborted) return;
      this.failure = asFailure(error);
      if (this.failure.refused) this.answer = undefined;
    }
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => document.hidden || this.refresh(), refreshMs);
    this.#settle({ slow: false });
  }

  /** @param {{ slow: boolean }} how */
  #settle({ slow }) {
    this.#slow = slow;
    this.#draw();
    this.#changed();
  }

  #draw() {
    const { state } = this;
    this.#element.dataset.state = state;
    this.#element.ariaBusy = `${state === 'loading'}`;
    this.#element.classList.toggle('outdated', Boolean(this.answer) && (state === 'slow' || state === 'failed'));
    update(this.#element, this.answer ? this.answer.content : state !== 'empty' && this.#placeholder(this.failure));
  }
}
