import { crc32 } from "node:zlib";
import { readWire, utf8Decoder, utf8Encoder } from "../core/message/text.ts";
import { Directory } from "../io/storage/directory.ts";
import { FORMAT_VERSION } from "./format.ts";

type Kind = "log" | "index" | "ids" | "table";

/** Says what was removed from a log, and how far its consumers are. */
export const JOURNAL_FILE = "journal";

/** The name of a segment, or of a file that goes with one. Such names sort by offset. */
export function fileName(base: number, kind: Kind): string {
  return `${String(base).padStart(15, "0")}.${kind}`;
}

/** The offsets that name the files of one kind, in order. */
export function basesOf(names: readonly string[], kind: Kind): number[] {
  return names.filter((name) => /^\d{15}\./.test(name) && name.slice(16) === kind)
    .map((name) => parseInt(name, 10)).sort((a, b) => a - b);
}

/** A JSON file as it was found. It has no value if it is damaged, or of another version. */
interface JsonFile<T> {
  version: number;
  value?: T;
}

/** One log's directory. */
export class Folder extends Directory {
  /** Undefined if there is no such file. */
  async readJson<T>(name: string): Promise<JsonFile<T> | undefined> {
    const bytes = await this.read(name);
    return bytes && decodeJson(bytes);
  }
}

/** A line with the version and a checksum, and then a line of JSON. */
export function encodeJson(value: unknown): Uint8Array {
  const body = `${JSON.stringify(value ?? null)}\n`;
  return utf8Encoder.encode(`skerry-log ${FORMAT_VERSION} ${crc32(body)}\n${body}`);
}

function decodeJson<T>(bytes: Uint8Array): JsonFile<T> {
  const start = bytes.indexOf(10) + 1, body = bytes.subarray(start);
  const [, stated = 0, checksum] = /^skerry-log (\d+)\s(\d+\n)?/.exec(readWire(bytes, 0, start)) ??
    [];
  const version = Number(stated);
  const isSound = body.length > 0 && Number(checksum) === crc32(body);
  if (version !== FORMAT_VERSION || !isSound) return { version };
  return { version, value: JSON.parse(utf8Decoder.decode(body)) };
}
