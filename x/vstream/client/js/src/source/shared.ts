import type { Scope } from "../scope.js";

/** Joins the requests for single streams that are made at about one time, so that a block costs one request however many are followed. */
export class Shared<Key, Result> {
  private readonly gathering = new Map<Key, { ids: Set<string>; result: Promise<Result> }>();

  /** The requests belong to `scope`, since they must outlive the caller that began them. */
  constructor(
    private readonly scope: Scope,
    private readonly request: (key: Key, ids: string[]) => Promise<Result>,
  ) {}

  /** Returns the answer to a request for these streams, and perhaps for others. */
  ask(scope: Scope, key: Key, ids: string[]): Promise<Result> {
    let batch = this.gathering.get(key);
    if (!batch) {
      const all = new Set<string>();
      const gathered = this.scope.sleep(0).finally(() => this.gathering.delete(key));
      batch = { ids: all, result: gathered.then(() => this.request(key, [...all])) };
      this.gathering.set(key, batch);
    }
    for (const id of ids) batch.ids.add(id);
    return scope.race(batch.result);
  }
}
