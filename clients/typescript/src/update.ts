// Puts one lease's updates in order.

import type { Cancel } from "./cancel.js";
import { checkTerms } from "./claim.js";
import type { LeaseInfo } from "./core/state.js";
import type { Terms } from "./core/terms.js";
import type { Token } from "./core/units.js";
import { errorOf, InvalidError, UnavailableError } from "./errors.js";
import type { Change } from "./lease.js";
import { Limiter } from "./limiter.js";
import type { CallResult, Session } from "./session.js";
import { checkFields, checkSignal, checkText, checkTtl } from "./validate.js";
import { duration, Update, type Json } from "./wire.js";

/** Bounds how often one update gives way to others' and is numbered anew. */
const MAX_ROUNDS = 8;

export class Updater {
  readonly #turn = new Limiter(1);
  #revision = 0;

  constructor(
    readonly session: Session,
    readonly lease: { readonly name: string; readonly token: Token },
    readonly ended: Cancel,
  ) {}

  /** The reply is a success, or says that the lease is not current. */
  async update(change: Change, terms: Terms): Promise<CallResult<LeaseInfo>> {
    checkFields("a change", change, ["value", "ttlMs", "signal"]);
    const { value, ttlMs, signal } = change;
    checkText("value", value, 4096);
    checkSignal(signal);
    if (ttlMs !== undefined) {
      checkTtl(ttlMs);
      checkTerms(terms.withTtl(ttlMs));
    } else if (value === undefined) {
      throw new InvalidError("the change is empty: give a value, a ttlMs or both");
    }
    const request = { name: this.lease.name, token: this.lease.token, value, ttl: duration(ttlMs) };
    return this.ended.or(signal, (cancel) => this.#turn.run(cancel, () => this.#send(request, cancel)));
  }

  async #send(request: Json, cancel: Cancel): Promise<CallResult<LeaseInfo>> {
    for (let round = 0; round < MAX_ROUNDS; round++) {
      // A number is never used again, since a copy of its call may still be on its way.
      const result = await this.session.call(Update, { ...request, revision: ++this.#revision }, { cancel, lane: this.session.lanes.others });
      const { reply } = result;
      if (reply.code === "ok" || reply.code === "failed_precondition") {
        return result;
      }
      if (reply.code !== "aborted") {
        throw errorOf(reply);
      }
      this.#revision = Math.max(this.#revision, reply.held?.revision ?? 0);
      if (result.repeated) {
        break; // An earlier attempt may have been applied, and a repeat would undo what followed it.
      }
    }
    throw new UnavailableError("another's update of the lease overtook this one, which may not have been applied");
  }
}
