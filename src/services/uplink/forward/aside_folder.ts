import { dirname } from "node:path";
import { describe, RelayError } from "../../../core/message/errors.ts";
import { realDisk, unlessMissing } from "../../../io/storage/disk.ts";
import { encodeJson, Folder } from "../../../log/folder.ts";
import { ASIDE_FILE, decodeAside, encodeAside } from "./aside_file.ts";
import { Checkpoint } from "./checkpoint.ts";
import type { Entry } from "./entry.ts";

const MAX_FILES = 10_000;
const MAX_BYTES = 256 << 20;
/** Beside a message that has been retried: whether the hub may have it. */
const RETRY = ".retry.note";

/** Keeps the messages that the hub refuses for good, one JSON file each, until someone deletes it. */
export class AsideFolder {
  readonly #directory: Folder;
  readonly #maxFiles: number;
  #usage: { files: number; bytes: number } | undefined;

  constructor(path: string, maxFiles: number = MAX_FILES) {
    this.#directory = new Folder(realDisk, path);
    this.#maxFiles = maxFiles;
  }

  /** Resolves once it is synced. An entry that is refused again after a failure has one file. */
  async keep(
    epoch: string,
    entry: Entry,
    reason: string,
  ): Promise<{ file: string; isNew: boolean }> {
    const name = `${epoch}-${entry.offset}.json`, path = this.#directory.pathOf(name);
    const bytes = encodeAside(entry, reason);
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

  /** Each file's `EPOCH-OFFSET`, by offset, from after the key `after`. */
  async keys(after: string): Promise<string[]> {
    const names = await unlessMissing(realDisk.list(this.#directory.path)) ?? [];
    return names.filter((name) => ASIDE_FILE.test(name)).map((name) => name.replace(".json", ""))
      .filter((key) => after === "" || compareKeys(key, after) > 0).sort(compareKeys);
  }

  async read(key: string): Promise<ReturnType<typeof decodeAside>> {
    const name = `${key}.json`, bytes = ASIDE_FILE.test(name) && await this.#directory.read(name);
    if (bytes) return decodeAside(this.#directory.pathOf(name), bytes);
    const remedy = 'take an id from "skerry set-aside list"';
    throw new RelayError("invalid_options", `No such message is set aside: ${remedy}`);
  }

  /** For a key that `read` has taken. */
  async checkpointOf(key: string): Promise<Checkpoint> {
    const folder = this.#directory, saved = (await folder.readJson(key + RETRY))?.value;
    return new Checkpoint(saved, (next) => folder.replace(key + RETRY, encodeJson(next)));
  }

  /** Likewise. The checkpoint goes last, as a message without it would be sent again. */
  async remove(key: string): Promise<void> {
    await this.#directory.remove(`${key}.json`);
    await this.#directory.sync();
    await this.#directory.remove(key + RETRY);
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
      if (name.endsWith(RETRY)) continue;
      usage.files++;
      usage.bytes += await unlessMissing(realDisk.size(this.#directory.pathOf(name))) ?? 0;
    }
    return usage;
  }
}

function compareKeys(a: string, b: string): number {
  const offsetOf = (key: string): number => Number(key.slice(key.indexOf("-") + 1));
  return offsetOf(a) - offsetOf(b) || (a < b ? -1 : a > b ? 1 : 0);
}
