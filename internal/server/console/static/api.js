// Calls the server's JSON routes.

const keyItem = 'tenure-key';
const patienceMs = 3000;

export const accessKey = {
  get: () => sessionStorage.getItem(keyItem),
  set: key => sessionStorage.setItem(keyItem, key),
  forget: () => sessionStorage.removeItem(keyItem),
};

// A Failure has the server's error code, or "disconnected" if there was no answer.
class Failure extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

export async function call(method, request) {
  const headers = { 'Content-Type': 'application/json', 'Connect-Timeout-Ms': patienceMs };
  if (accessKey.get()) headers.Authorization = `Bearer ${accessKey.get()}`;
  let response, reply;
  try {
    response = await fetch(`./tenure.v1.${method}`, {
      method: 'POST', headers, body: JSON.stringify(request), signal: AbortSignal.timeout(2 * patienceMs),
    });
    reply = await response.json();
  } catch {
    throw new Failure('disconnected', response ? `Unexpected answer (HTTP ${response.status})` : 'Cannot reach the server');
  }
  if (!response.ok) throw new Failure(reply.code, reply.message ?? `HTTP ${response.status}`);
  return reply;
}

// read falls back to the node's own copy when no leader answers, which is when
// an operator most wants to look. The reply then says that it is stale.
export async function read(method, request) {
  try {
    return await call(method, request);
  } catch (failure) {
    if (failure.code !== 'unavailable' && failure.code !== 'deadline_exceeded') throw failure;
    return call(method, { ...request, consistency: 'stale' });
  }
}
