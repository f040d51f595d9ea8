import type { Settings } from "../options.js";
import type { Scope } from "../scope.js";
import type { OnFailure, Pool } from "../source/pool.js";
import type { Light } from "../verify/light.js";
import type { Budget } from "../walk/budget.js";
import type { Watcher } from "../watch/watcher.js";
import type { Prover } from "./prover.js";

/** What all of a client's reads share. */
export interface Reader {
  settings: Settings;
  pool: Pool;
  /** There is none if verification is off. */
  light: Light | undefined;
  watcher: Watcher;
  prover: Prover;
  budget: Budget;
}

/** One read of a stream. */
export interface Read {
  reader: Reader;
  scope: Scope;
  id: string;
  onFailure?: OnFailure;
}
