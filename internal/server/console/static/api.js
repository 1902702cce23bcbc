// Calls the server's JSON routes.

/** @import { Calls } from '../wire.js' */

const keyItem = 'tenure-key';
const patienceMs = 3000;

export const accessKey = {
  get: () => sessionStorage.getItem(keyItem),
  /** @param {string} key */
  set: key => sessionStorage.setItem(keyItem, key),
  forget: () => sessionStorage.removeItem(keyItem),
};

/** A Failure has the server's error code, or "disconnected" if there was no answer. */
export class Failure extends Error {
  /**
   * @param {string} code
   * @param {string} message
   */
  constructor(code, message) {
    super(`${message.charAt(0).toUpperCase()}${message.slice(1)}.`);
    this.code = code;
  }

  /** Whether the server said no, so that the call did nothing and the same call will fail again. */
  get refused() {
    return ['invalid_argument', 'permission_denied', 'unauthenticated', 'unimplemented'].includes(this.code);
  }
}

/**
 * Passes a Failure through. Anything else is a bug in the page, and is thrown on.
 * @param {unknown} error
 */
export function asFailure(error) {
  if (error instanceof Failure) return error;
  throw error;
}

/**
 * @template {keyof Calls} Method
 * @param {Method} method
 * @param {Calls[Method][0] & { consistency?: 'stale' }} request
 * @param {{ signal?: AbortSignal, key?: string | null }} [options]
 * @returns {Promise<Calls[Method][1]>}
 */
export async function call(method, request, { signal, key = accessKey.get() } = {}) {
  const timeout = AbortSignal.timeout(2 * patienceMs);
  let response, reply;
  try {
    response = await fetch(`./tenure.v1.${method}`, {
      method: 'POST',
      headers: { 'Content-Type': 'application/json', 'Connect-Timeout-Ms': `${patienceMs}`, ...(key && { Authorization: `Bearer ${key}` }) },
      body: JSON.stringify(request),
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    });
    reply = await response.json();
  } catch {
    throw new Failure('disconnected', response && !response.ok ? `unexpected answer (HTTP ${response.status})` : 'cannot reach the server');
  }
  if (reply.code === 'deadline_exceeded') throw new Failure(reply.code, 'no leader answered in time'); // The server's words for it are Go's.
  if (!response.ok) throw new Failure(reply.code, reply.message ?? `unexpected answer (HTTP ${response.status})`);
  return reply;
}

/**
 * Falls back to the node's own copy when no leader answers, which is when an
 * operator most wants to look. The reply then says that it is stale.
 * @template {'LeaseService/Get' | 'LeaseService/List'} Method
 * @param {Method} method
 * @param {Calls[Method][0]} request
 * @param {{ signal: AbortSignal, leaderless: boolean }} context
 */
export async function read(method, request, { signal, leaderless }) {
  try {
    if (!leaderless) return await call(method, request, { signal });
  } catch (error) {
    if (!['unavailable', 'deadline_exceeded'].includes(asFailure(error).code)) throw error;
  }
  return call(method, { ...request, consistency: 'stale' }, { signal });
}

/**
 * For a page that is worth showing without its jobs, which need a leader and an upgraded cluster.
 * @param {Calls['LeaseService/Jobs'][0]} request
 * @param {{ signal: AbortSignal, leaderless: boolean }} context
 */
export async function readJobsIfAny(request, { signal, leaderless }) {
  try {
    return leaderless ? [] : (await call('LeaseService/Jobs', request, { signal })).jobs;
  } catch (error) {
    if (['unimplemented', 'failed_precondition'].includes(asFailure(error).code)) return [];
    throw error;
  }
}
