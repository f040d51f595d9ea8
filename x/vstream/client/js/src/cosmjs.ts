/**
 * Messages that publish to streams, for CosmJS. It imports nothing of CosmJS or of the reader.
 *
 * ```ts
 * const registry = new Registry([...defaultRegistryTypes, ...registryTypes]);
 * const client = await SigningStargateClient.connectWithSigner(rpc, signer, { registry });
 * await client.signAndBroadcast(owner, [updateState({ owner, name: "greetings", values: ["hello"] })], fee);
 * ```
 *
 * @packageDocumentation
 */
import { fromBase64, noBytes, toBase64, utf8 } from "./bytes.js";
import { BadRequestError } from "./errors.js";
import { MsgFail, MsgFinish, MsgFork, MsgUpdateState } from "./gen/vstream/v1/tx.js";
import { checkId } from "./id.js";
import { snakeCase } from "./json.js";
import { type Integer, toInteger } from "./options.js";

/** A string is published as UTF-8. */
export type Value = string | Uint8Array;

/** What CosmJS calls an EncodeObject. */
export interface Message<T> {
  readonly typeUrl: string;
  readonly value: T;
}

/** The stream `owner/name`. */
export interface Target {
  /** The signer's address. */
  owner: string;
  name: string;
}

export interface Expectation {
  /** The sequence that the first value must get, which makes a retry safe: 1 for a new stream. By default there is no check. */
  firstSequence?: Integer;
}

/** Appends values, creating the stream if need be. */
export function updateState(fields: Target & Expectation & { values: readonly Value[] }): Message<MsgUpdateState> {
  return { typeUrl: "/vstream.v1.MsgUpdateState", value: { ...target(fields), values: values(fields.values), ...expectation(fields) } };
}

/** Ends a stream with a last value. */
export function finish(fields: Target & Expectation & { value: Value }): Message<MsgFinish> {
  return { typeUrl: "/vstream.v1.MsgFinish", value: { ...target(fields), value: bytes(fields.value), ...expectation(fields) } };
}

/** Ends a stream with an error. */
export function fail(fields: Target & Expectation & { reason: Value }): Message<MsgFail> {
  return { typeUrl: "/vstream.v1.MsgFail", value: { ...target(fields), reason: bytes(fields.reason), ...expectation(fields) } };
}

/** Creates a stream that continues from the parent's history: by default from its newest entry that is not terminal. */
export function fork(fields: Target & { parent: string; parentSequence?: Integer; values: readonly Value[] }): Message<MsgFork> {
  const { parent } = fields;
  checkId(parent);
  const parentSequence = toInteger("parentSequence", fields.parentSequence ?? 0, 0n);
  return { typeUrl: "/vstream.v1.MsgFork", value: { ...target(fields), parent, parentSequence, values: values(fields.values) } };
}

/** Returns the ID of an account's stream. */
export function streamId({ owner, name }: Target): string {
  if (typeof owner !== "string" || typeof name !== "string") throw new BadRequestError("owner and name must be strings");
  const id = `${owner.toLowerCase()}/${name}`;
  checkId(id);
  return id;
}

function target({ owner, name }: Target): Target {
  streamId({ owner, name });
  return { owner, name };
}

function expectation({ firstSequence = 0 }: Expectation): { firstSequence: bigint } {
  return { firstSequence: toInteger("firstSequence", firstSequence, 0n) };
}

function bytes(value: Value): Uint8Array {
  if (typeof value === "string") return utf8(value);
  if (value instanceof Uint8Array) return value;
  throw new BadRequestError("a value must be a string or a Uint8Array; use JSON.stringify for an object");
}

function values(list: readonly Value[]): Uint8Array[] {
  if (!Array.isArray(list) || list.length === 0) throw new BadRequestError("values must be an array of at least one");
  return list.map(bytes);
}

type Fields = Record<string, string | bigint | Uint8Array | Uint8Array[]>;

interface Codec {
  encode(message: never): { finish(): Uint8Array };
  decode(input: Uint8Array): object;
}

const codecs: [name: string, codec: Codec][] = [
  ["MsgUpdateState", MsgUpdateState],
  ["MsgFinish", MsgFinish],
  ["MsgFail", MsgFail],
  ["MsgFork", MsgFork],
];

/* eslint-disable @typescript-eslint/no-explicit-any -- CosmJS's types name its own reader and writer, which any fits without importing them. */

/** What CosmJS calls a GeneratedType. */
export interface RegistryType {
  encode(message: any): any;
  decode(input: any): any;
  fromPartial(fields: any): any;
}

/** What CosmJS calls an AminoConverter. */
export interface AminoConverter {
  aminoType: string;
  toAmino(value: any): any;
  fromAmino(value: any): any;
}

/* eslint-enable @typescript-eslint/no-explicit-any */

/** For `new Registry([...defaultRegistryTypes, ...registryTypes])`. */
export const registryTypes: readonly [string, RegistryType][] = codecs.map(([name, codec]) => [
  `/vstream.v1.${name}`,
  {
    encode: (message: never) => codec.encode(message),
    decode: (input: Uint8Array) => codec.decode(input),
    fromPartial: (fields: Partial<Fields>) => mapFields(codec, (field, zero) => fields[field] ?? zero),
  },
]);

/** For `new AminoTypes({ ...createDefaultAminoConverters(), ...aminoConverters })`, which Ledger and some wallets need. */
export const aminoConverters: Record<string, AminoConverter> = Object.fromEntries(
  codecs.map(([name, codec]) => [
    `/vstream.v1.${name}`,
    {
      aminoType: `vstream/${name}`,
      // Amino JSON leaves out a field that has its zero value.
      toAmino: (message: Fields) =>
        Object.fromEntries(
          Object.entries(message)
            .filter(([, value]) => (typeof value === "bigint" ? value !== 0n : value.length > 0))
            .map(([field, value]) => [snakeCase(field), value instanceof Uint8Array ? toBase64(value) : Array.isArray(value) ? value.map(toBase64) : String(value)]),
        ),
      fromAmino: (json: Record<string, string | string[] | undefined>) =>
        mapFields(codec, (field, zero) => {
          const value = json[snakeCase(field)];
          if (typeof value !== "string") return value?.map(fromBase64) ?? zero;
          return typeof zero === "bigint" ? BigInt(value) : typeof zero === "string" ? value : fromBase64(value);
        }),
    },
  ]),
);

/** Builds a message from each field's name and zero value. */
function mapFields(codec: Codec, fill: (field: string, zero: Fields[string]) => Fields[string]): Fields {
  return Object.fromEntries(Object.entries(codec.decode(noBytes) as Fields).map(([field, zero]) => [field, fill(field, zero)]));
}
