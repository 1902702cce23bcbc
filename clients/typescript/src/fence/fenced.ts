import type { Token } from "../core/units.js";
import { checkName, checkObject, checkToken } from "../validate.js";

/** What a fence needs of a lease. A `Lease` is one. */
export interface Fenced {
  readonly name: string;
  readonly fenceToken: Token;
}

/** @internal */
export function checkFenced(lease: Fenced): Fenced {
  checkObject("the lease", lease, " with a name and a fenceToken");
  const { name, fenceToken } = lease;
  checkName(name);
  checkToken(fenceToken, "fenceToken");
  return { name, fenceToken };
}
