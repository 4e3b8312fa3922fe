import { Buffer, isUtf8 } from "node:buffer";
import { dirname } from "node:path";
import { describe, RelayError } from "../../../core/message/errors.ts";
import { utf8Encoder } from "../../../core/message/text.ts";
import { Directory } from "../../../io/storage/directory.ts";
import { realDisk } from "../../../io/storage/disk.ts";
import type { Entry } from "./entry.ts";

const VERSION = 2;
const MAX_FILES = 10_000;
const MAX_BYTES = 256 << 20;

/** Keeps the messages that the hub refuses for good, one JSON file each, until someone deletes it. */
export class AsideFolder {
  readonly #directory: Directory;
  readonly #maxFiles: number;
  #usage: { files: number; bytes: number } | undefined;

  constructor(path: string, maxFiles: number = MAX_FILES) {
    this.#directory = new Directory(realDisk, path);
    this.#maxFiles = maxFiles;
  }

  /** Resolves once it is synced. An entry that is refused again after a failure has one file. */
  async keep(
    epoch: string,
    entry: Entry,
    reason: string,
  ): Promise<{ file: string; isNew: boolean }> {
    const { offset, last = offset, time = 0, subject, headers, payload } = entry;
    const name = `${epoch}-${offset}.json`, path = this.#directory.pathOf(name);
    const bytes = utf8Encoder.encode(`${
      JSON.stringify({
        version: VERSION,
        offset,
        count: last - offset + 1,
        time: new Date(time).toISOString(),
        reason,
        ...exactly("subject", Buffer.from(subject, "latin1")),
        ...exactly("headers", Buffer.from(headers)),
        payload: Buffer.from(payload).toString("base64"),
      })
    }\n`);
    try {
      const isNew = await realDisk.size(path).then(() => false, () => true);
      if (isNew) await this.#makeRoom(bytes.length);
      await this.#directory.replace(name, bytes);
      await this.#syncParents();
      return { file: path, isNew };
    } catch (error) {
      this.#usage = undefined;
      throw new RelayError(
        "storage_failed",
        `Cannot set a refused message aside in ${this.#directory.path}: ${describe(error)}`,
      );
    }
  }

  /** This one and its parent may be new, and the log is about to free the only other copy. */
  async #syncParents(): Promise<void> {
    const parent = dirname(this.#directory.path);
    for (const folder of [parent, dirname(parent)]) await realDisk.syncDirectory(folder);
  }

  async #makeRoom(bytes: number): Promise<void> {
    const isFull = (): boolean =>
      this.#usage!.files >= this.#maxFiles || this.#usage!.bytes + bytes > MAX_BYTES;
    await Deno.mkdir(this.#directory.path, { recursive: true, mode: 0o700 });
    if (!this.#usage || isFull()) this.#usage = await this.#measure();
    if (isFull()) throw new Error("the folder is full. Move or delete its files");
    this.#usage.files++;
    this.#usage.bytes += bytes;
  }

  async #measure(): Promise<{ files: number; bytes: number }> {
    const usage = { files: 0, bytes: 0 };
    for (const name of await realDisk.list(this.#directory.path)) {
      usage.files++;
      usage.bytes += await realDisk.size(this.#directory.pathOf(name));
    }
    return usage;
  }
}

/** A JSON string holds only UTF-8, so other bytes go under another name. */
function exactly(name: string, bytes: Buffer): Record<string, string> {
  return isUtf8(bytes)
    ? { [name]: bytes.toString() }
    : { [`${name}Base64`]: bytes.toString("base64") };
}
