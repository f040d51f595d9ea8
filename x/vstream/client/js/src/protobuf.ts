// One codec for every message, driven by the tables in gen/. Code for each message would be a fifth of the bundle.
import { BinaryReader, BinaryWriter } from "@bufbuild/protobuf/wire";

export interface Codec<T> {
  /** A field that is left out has its zero value. */
  encode(message: Partial<T>, writer?: BinaryWriter): BinaryWriter;
  /** Refuses what Go refuses, since both must give one verdict. Bytes are views of the input. */
  decode(input: Uint8Array): T;
  /** Decodes from the reader's position up to `end`. A reader for each inner message would cost more than its fields. */
  read(reader: BinaryReader, end: number): T;
}

/** Each scalar's wire type and zero value, under the name of its method in the reader and the writer. */
const scalars = {
  bool: [0, false],
  int32: [0, 0],
  uint32: [0, 0],
  int64: [0, 0n],
  uint64: [0, 0n],
  sfixed64: [1, 0n],
  string: [2, ""],
  bytes: [2, new Uint8Array(0)],
} as const;

type Type = keyof typeof scalars | Codec<unknown>;

/** A message is always optional: it is undefined when absent, and is sent even when empty. */
type Field = readonly [number: number, type: Type, rule?: "repeated" | "optional"];

/** The wire type of strings, bytes, messages and packed numbers. */
const delimited = 2;

const wireTypeOf = (type: Type): number => (typeof type === "string" ? scalars[type][0] : delimited);

const read = (reader: BinaryReader, type: Type): unknown => (typeof type === "string" ? reader[type]() : type.read(reader, reader.uint32() + reader.pos));

function write(writer: BinaryWriter, type: Type, value: unknown): void {
  if (typeof type === "string") writer[type](value as never);
  else type.encode(value as object, writer.fork()).join();
}

const isZero = (value: unknown) => !value || (value as Uint8Array).length === 0;

/** Returns the codec of a message. Its fields are written in the order given. No message may contain itself, so that depth is bounded. */
export function message<T>(table: Record<keyof T, Field>): Codec<T> {
  const fields = Object.entries<Field>(table).map(([name, [number, type, rule]]) => ({
    name,
    number,
    type,
    wireType: wireTypeOf(type),
    repeated: rule === "repeated",
    zero: rule || typeof type !== "string" ? undefined : scalars[type][1],
  }));
  const byNumber = new Map(fields.map((field) => [field.number, field]));
  const zeros = Object.fromEntries(fields.map(({ name, zero }) => [name, zero]));
  const lists = fields.filter(({ repeated }) => repeated);
  const codec: Codec<T> = {
    encode(message, writer = new BinaryWriter()) {
      for (const { name, number, type, wireType, repeated, zero } of fields) {
        const value: unknown = message[name as keyof T];
        if (value === undefined || ((repeated || zero !== undefined) && isZero(value))) continue;
        const packed = repeated && wireType !== delimited;
        if (packed) writer.tag(number, delimited).fork();
        for (const item of repeated ? (value as unknown[]) : [value]) write(packed ? writer : writer.tag(number, wireType), type, item);
        if (packed) writer.join();
      }
      return writer;
    },

    decode: (input) => codec.read(new BinaryReader(input), input.length),

    read(reader, end) {
      if (end > reader.len) throw new Error("malformed protobuf");
      const message: Record<string, unknown> = { ...zeros };
      for (const { name } of lists) message[name] = [];
      while (reader.pos < end) {
        const tag = reader.uint32();
        const field = byNumber.get(tag >>> 3);
        const wireType = tag & 7;
        if (!field && tag >= 8) {
          reader.skip(wireType);
        } else if (field?.wireType === wireType) {
          if (field.repeated) (message[field.name] as unknown[]).push(read(reader, field.type));
          else message[field.name] = read(reader, field.type);
        } else if (field?.repeated && wireType === delimited) {
          for (const packed = new BinaryReader(reader.bytes()); packed.pos < packed.len; ) (message[field.name] as unknown[]).push(read(packed, field.type));
        } else {
          throw new Error("malformed protobuf");
        }
        if (reader.pos > end) throw new Error("malformed protobuf");
      }
      return message as T;
    },
  };
  return codec;
}
