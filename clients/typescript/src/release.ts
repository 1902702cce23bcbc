// Sends releases and withdrawals.

import type { Claim } from "./claim.js";
import { endedWell, releasePatienceMs, type Owed, type ReleaseReply } from "./core/release.js";
import type { Instant, Millis, Token } from "./core/units.js";
import { errorOf, LostError } from "./errors.js";
import type { CallResult, Session } from "./session.js";
import { duration, Release, type Json } from "./wire.js";

/** What a release must know of its lease. */
export interface Tenancy {
  readonly name: string;
  readonly token: Token;
  readonly claim: Claim;
  readonly granted: Instant;
  readonly strayId: string | undefined;
}

/** What a release says. With no outcome, it is not known how the work went. */
export interface Ending {
  readonly outcome?: "succeeded" | "failed" | undefined;
  readonly note?: string | undefined;
}

/** Releases a lease that has been held until now. */
export async function release(session: Session, { name, token, claim, granted, strayId }: Tenancy, ending: Ending): Promise<void> {
  const succeeded = ending.outcome === "succeeded";
  const cooldownMs = succeeded ? (claim.cooldownMs ?? 0) : 0;
  const owed = (): Owed => (succeeded && claim.schedule ? "success" : session.platform.now() < granted + cooldownMs ? "cooldown" : "nothing");
  const request = { name, token, requestId: strayId, cooldown: duration(cooldownMs), ...ending };
  const { reply, repeated } = await send(session, request, releasePatienceMs(claim.ttlMs, owed()));
  if (reply.code !== "ok") {
    throw errorOf({ ...reply, message: `cannot release ${name}: ${reply.message}` });
  }
  if (!endedWell(reply.value, owed(), repeated)) {
    const unrecorded = owed() === "nothing" ? "" : ", and its success is not recorded";
    throw new LostError(`lost the lease on ${name}: it ended before its release arrived${unrecorded}`, "ended");
  }
  session.log("debug", `released ${name}`);
}

/** Nobody hears of its failure, since the lease or the place in line then runs out by itself. */
export function releaseLater(session: Session, request: Json, ttlMs: Millis): void {
  void session.track(send(session, request, releasePatienceMs(ttlMs, "nothing")));
}

function send(session: Session, request: Json, patienceMs: Millis): Promise<CallResult<ReleaseReply>> {
  return session.call(Release, request, { cancel: session.closed, lane: session.lanes.releases, patienceMs, insists: true });
}
