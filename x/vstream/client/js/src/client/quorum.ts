import { toHex } from "../bytes.js";
import { BadRequestError, quote, UnavailableError, VerificationError } from "../errors.js";
import { ignore, type Scope } from "../scope.js";
import { type Endpoint, grace } from "../source/endpoint.js";
import { type Op, ping, type Pool } from "../source/pool.js";
import { headerHash } from "../verify/block.js";

/** By how much honest sources' heights may differ. */
const closeBlocks = 10n;

/** Returns the root that an endpoint has at a height. Nothing checks it. */
export async function rootAt({ source }: Endpoint, scope: Scope, height: bigint): Promise<{ chainId: string; height: bigint; hash: string }> {
  const header = (await source.lightBlock(scope, height)).signedHeader?.header;
  if (header?.height !== height) throw new Error(`it did not send the header at height ${height}`);
  return { chainId: header.chainId, height, hash: toHex(headerHash(header)) };
}

/** Returns the header on which so many of a pool's sources agree: that at a height, or else the newest. */
export async function agreedRoot(pool: Pool, scope: Scope, quorum: number, wanted: bigint | undefined, warn: (message: string) => void) {
  const { sources, chainId } = pool;
  if (!Number.isInteger(quorum) || quorum < 2 || quorum > sources.length) {
    throw new BadRequestError(`quorum is ${quote(quorum)}, and must be from 2 to the number of sources, ${sources.length}`);
  }
  const twice = sources.map(({ name }) => name.split(/\/\/| /)[1]).find((host, i, hosts) => hosts.indexOf(host) < i);
  if (twice) throw new BadRequestError(`${twice} is named twice, and a quorum needs independent sources`);

  const said = new Map<Endpoint, string>();
  /** Asks side by side. Once the answers are enough, the slower sources have only their grace. */
  const gather = async <T>(asked: Endpoint[], op: Op<T>, enough: (answers: T[]) => boolean) => {
    const answers = new Map<Endpoint, T>();
    const round = scope.child();
    const ask = async (endpoint: Endpoint) => {
      try {
        answers.set(endpoint, await pool.try(round, endpoint, op));
        if (enough([...answers.values()])) round.watchdog(grace);
      } catch (error) {
        said.set(endpoint, endpoint.explain(error));
      }
    };
    await round.race(Promise.all(asked.map(ask))).catch(ignore);
    round.end();
    scope.check();
    return answers;
  };
  const agreed = (hashes: string[]) => [...new Set(hashes)].filter((hash) => hashes.filter((other) => other === hash).length >= quorum);

  const falling = (heights: Iterable<bigint>) => [...heights].sort((a, b) => Number(b - a));
  // Until a quorum is about as far as the furthest, a slow source is waited for. Otherwise a quick liar could choose an old height.
  const close = ([highest = 0n, ...rest]: bigint[]) => rest.filter((height) => height >= highest - closeBlocks).length >= quorum - 1;
  const tips = await gather(sources, ping, (heights) => close(falling(heights)));
  for (const [endpoint, tip] of tips) said.set(endpoint, `it is at height ${tip}`);
  // A false height among the highest only leads to the next.
  const reached = falling(tips.values()).slice(quorum - 1);
  for (const height of wanted ? [wanted] : new Set(reached.filter((tip) => tip > 0n))) {
    const hashOf: Op<string> = async (endpoint, scope) => (await rootAt(endpoint, scope, height)).hash;
    const hashes = await gather(sources, hashOf, (hashes) => agreed(hashes).length > 0);
    for (const [endpoint, hash] of hashes) said.set(endpoint, `it has ${hash} at height ${height}`);
    const [hash, rival] = agreed([...hashes.values()]);
    if (rival) throw new VerificationError("the quorum", `${quorum} sources have ${hash} at height ${height}, and as many have ${rival}`);
    if (!hash) continue;
    for (const [endpoint, other] of hashes) if (other !== hash) warn(`${endpoint.name} is outvoted: ${said.get(endpoint)}, not ${hash}`);
    return { chainId, height, hash };
  }
  throw new UnavailableError(`no ${quorum} sources agree on a header (${sources.map((endpoint) => `${endpoint.name}: ${said.get(endpoint)}`).join("; ")})`);
}
