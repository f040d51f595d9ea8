import { BadRequestError, report } from "../errors.js";
import { checkRoot, type ConnectOptions, type Integer, type QuorumOptions, type ReadOptions, settingsOf, type ShownTrust, type Sources, toInteger, type TrustRoot, warnerOf } from "../options.js";
import { Scope } from "../scope.js";
import { Address, checkHeaderKeys } from "../source/address.js";
import { NodeSource } from "../source/node.js";
import { ping, Pool } from "../source/pool.js";
import { ServerSource } from "../source/server.js";
import type { TransportOptions } from "../source/transport.js";
import { Light } from "../verify/light.js";
import { Renewal } from "../verify/renewal.js";
import { SavedTrust } from "../verify/saved-trust.js";
import { Budget } from "../walk/budget.js";
import { Watcher } from "../watch/watcher.js";
import { Client } from "./client.js";
import { Prover } from "./prover.js";
import { agreedRoot, rootAt } from "./quorum.js";
import type { Reader } from "./reader.js";

/** Returns a client once any source has answered for the right chain. The signal covers only that. Close the client when done. */
export async function connect(options: ConnectOptions): Promise<Client> {
  const { trust, signal } = options;
  const reader = assemble(options, typeof trust === "function" ? await trust({ expired: false, signal }) : trust);
  const { pool, settings } = reader;
  const client = new Client(reader);
  const scope = pool.scope.child(signal);
  try {
    scope.check();
    if (settings.connectTimeout > 0) await pool.retry(scope, settings.connectTimeout, () => pool.each(scope, pool.sources, () => Promise.resolve()));
    return client;
  } catch (error) {
    client.close();
    throw error;
  } finally {
    scope.end();
  }
}

/**
 * Returns the header that a source has at a height, or its newest. Nothing checks it: before
 * trusting it, compare its hash with one from somewhere else.
 */
export async function unverifiedRoot(options: Sources & ReadOptions & { height?: Integer }): Promise<{ chainId: string; height: bigint; hash: string }> {
  const wanted = options.height === undefined ? undefined : toInteger("height", options.height, 1n);
  const { servers, nodes, headers, fetch } = options;
  const { pool, settings } = assemble({ servers, nodes, headers, fetch, noVerify: true });
  const scope = pool.scope.child(options.signal);
  const ask = () => pool.any(scope, async (endpoint) => rootAt(endpoint, scope, wanted ?? (await ping(endpoint, scope))));
  return pool.retry(scope, settings.connectTimeout, ask).finally(() => pool.scope.end());
}

/**
 * Returns a root on which a quorum of sources agree. That trusts no validator and no earlier root, only that
 * fewer than `quorum` of them lie together. Sources of one provider, or behind one proxy, are one source.
 * It throws an UnavailableError if too few agree, and a VerificationError if two quorums disagree.
 */
export async function quorumRoot(options: QuorumOptions): Promise<{ chainId: string; height: bigint; hash: string }> {
  const { chainId, quorum, servers, nodes, headers, fetch, requestTimeout, onWarning } = options;
  if (typeof chainId !== "string" || !chainId) throw new BadRequestError("a quorum needs the chainId");
  const wanted = options.height === undefined ? undefined : toInteger("height", options.height, 1n);
  const warn = warnerOf(options);
  const { pool } = assemble({ servers, nodes, headers, fetch, requestTimeout, onWarning, noVerify: true, onLiar: ({ message }) => warn(message) });
  pool.chainId = chainId;
  return agreedRoot(pool, pool.scope.child(options.signal), quorum, wanted, warn).finally(() => pool.scope.end());
}

/** `first` is the root to start from, which `options.trust` is or has given. */
function assemble(options: ConnectOptions, first?: TrustRoot | ShownTrust): Reader {
  const { trust, trustStorage } = options;
  const { onLiar = (error) => console.error(`vstream: ${error.message}; that source will not be used again`) } = options;
  const warn = warnerOf(options);
  const { sources, witnesses } = openSources(options, { timeout: settingsOf(options).requestTimeout, fetch: options.fetch, warn });

  const root = options.noVerify === true ? undefined : checkRoot(first);
  const settings = settingsOf({ ...options, trustingPeriod: options.trustingPeriod ?? root?.trustingPeriod });
  const chainId = first && "chain_id" in first ? first.chain_id : first?.chainId;
  const pool = new Pool(new Scope(), chainId ?? "", sources, witnesses, (error) => report(() => onLiar(error)));
  const renewal = typeof trust === "function" ? new Renewal(pool.scope, trust, pool.chainId, 6 * settings.requestTimeout) : undefined;
  const saved = root && trustStorage && new SavedTrust(trustStorage, root, renewal !== undefined, warn);
  pool.scope.onEnd(() => saved?.save());
  const witnessTimeout = Math.min(settings.requestTimeout, settings.timeout);
  const light = root && new Light(pool, { root, saved, renewal, trustingPeriod: settings.trustingPeriod, witnessTimeout, warn });
  const auditInterval = Math.min(60 * settings.pollInterval, settings.staleAfter / 3);
  const watcher = new Watcher(pool, { pollInterval: settings.pollInterval, auditInterval, lag: light ? 1n : 0n });
  return { settings, pool, light, watcher, budget: new Budget(settings.memoryBudget), prover: new Prover(pool, watcher, light) };
}

function openSources({ servers = [], nodes = [], witnesses = [], headers = {} }: ConnectOptions, transport: TransportOptions) {
  if (![servers, nodes, witnesses].every(Array.isArray)) throw new BadRequestError("servers, nodes and witnesses are arrays of URLs");
  if (servers.length + nodes.length === 0) throw new BadRequestError("there is no source; set servers or nodes");
  if (transport.fetch !== undefined && typeof transport.fetch !== "function") throw new BadRequestError("fetch is not a function");
  checkHeaderKeys(headers, [...servers, ...nodes, ...witnesses]);
  const names = new Set<string>();
  const open = (addresses: readonly string[], Kind: typeof NodeSource | typeof ServerSource) =>
    addresses.map((address) => new Kind(new Address(address, headers[address], names), transport));
  return { sources: [...open(servers, ServerSource), ...open(nodes, NodeSource)], witnesses: open(witnesses, NodeSource) };
}
