import { join } from "node:path";
import { crc32 } from "node:zlib";
import { readWire, utf8Decoder, utf8Encoder } from "../core/message/text.ts";
import type { AppendFile, Disk } from "../io/storage/disk.ts";
import { FORMAT_VERSION } from "./format.ts";

export const TEMPORARY = ".tmp";

/** The name of a segment, or of a file that goes with one. Such names sort by offset. */
export function fileName(base: number, kind: "log" | "index" | "ids"): string {
  return `${String(base).padStart(15, "0")}.${kind}`;
}

/** The offsets that name the files of one kind, in order. */
export function basesOf(names: readonly string[], kind: "log" | "index" | "ids"): number[] {
  return names.filter((name) => /^\d{15}\./.test(name) && name.slice(16) === kind)
    .map((name) => parseInt(name, 10)).sort((a, b) => a - b);
}

/** A JSON file as it was found. It has no value if it is damaged, or of another version. */
interface JsonFile<T> {
  version: number;
  value?: T;
}

/** One log's directory, and the safe ways to change it. */
export class Folder {
  readonly disk: Disk;
  readonly path: string;

  constructor(disk: Disk, path: string) {
    this.disk = disk;
    this.path = path;
  }

  pathOf(name: string): string {
    return join(this.path, name);
  }

  /** Writes and syncs a file under a temporary name, which `install` then changes. */
  async prepare(name: string, fill: (file: AppendFile) => Promise<void>): Promise<void> {
    const path = this.pathOf(name + TEMPORARY);
    try {
      await this.#write(path, async (file) => {
        await fill(file);
        await file.sync();
      });
    } catch (error) {
      await this.disk.remove(path).catch(() => {}); // Or the next start does.
      throw error;
    }
  }

  install(name: string): Promise<void> {
    return this.disk.rename(this.pathOf(name + TEMPORARY), this.pathOf(name));
  }

  sync(): Promise<void> {
    return this.disk.syncDirectory(this.path);
  }

  /** After a crash the file is as it was, or as it is meant to be. */
  async replace(name: string, bytes: Uint8Array): Promise<void> {
    await this.prepare(name, (file) => file.write(bytes));
    await this.install(name);
    await this.sync();
  }

  /** With no sync, for what can be rebuilt. */
  overwrite(name: string, bytes: Uint8Array): Promise<void> {
    return this.#write(this.pathOf(name), (file) => file.write(bytes));
  }

  remove(name: string): Promise<void> {
    return this.disk.remove(this.pathOf(name));
  }

  /** Undefined if there is no such file. */
  async readJson<T>(name: string): Promise<JsonFile<T> | undefined> {
    const path = this.pathOf(name);
    try {
      return decodeJson(await this.disk.read(path, 0, await this.disk.size(path)));
    } catch (error) {
      if (error instanceof Deno.errors.NotFound) return undefined;
      throw error;
    }
  }

  async #write(path: string, fill: (file: AppendFile) => Promise<void>): Promise<void> {
    const file = await this.disk.openToAppend(path);
    try {
      await file.truncate(0);
      await fill(file);
    } finally {
      file.close();
    }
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
  if (version !== FORMAT_VERSION || Number(checksum) !== crc32(body)) return { version };
  return { version, value: JSON.parse(utf8Decoder.decode(body)) };
}
