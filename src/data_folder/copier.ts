import { dirname, join } from "node:path";
import { crc32 } from "node:zlib";
import { realDisk } from "../io/storage/disk.ts";
import type { ListedFile } from "./manifest.ts";

const CHUNK_BYTES = 1 << 20;

/** How far a backup or a restore is. It is changed as the work goes on. */
export interface Progress {
  doneBytes: number;
  totalBytes: number;
}

/** Writes durable copies of files into a new folder. */
export class Copier {
  readonly #root: string;
  readonly #progress: Progress;
  readonly #chunk = new Uint8Array(CHUNK_BYTES);
  readonly #folders = new Set<string>();

  constructor(root: string, progress: Progress) {
    this.#root = root;
    this.#progress = progress;
  }

  /** Copies up to `maxBytes` of `source` to `path`, and tells what that was. */
  async copy(source: Deno.FsFile, maxBytes: number, path: string): Promise<ListedFile> {
    const target = join(this.#root, path), folder = dirname(target), progress = this.#progress;
    if (!this.#folders.has(folder)) await realDisk.makeDirectory(folder);
    this.#folders.add(folder);
    const file = await realDisk.openToAppend(target), listed = { path, size: 0, crc32: 0 };
    try {
      while (listed.size < maxBytes) {
        const room = Math.min(CHUNK_BYTES, maxBytes - listed.size);
        const count = await source.read(this.#chunk.subarray(0, room));
        if (count === null) break;
        const bytes = this.#chunk.subarray(0, count);
        await file.write(bytes);
        listed.size += count;
        listed.crc32 = crc32(bytes, listed.crc32);
        progress.doneBytes += count;
        progress.totalBytes = Math.max(progress.totalBytes, progress.doneBytes);
      }
      await file.sync();
    } finally {
      file.close();
    }
    return listed;
  }

  /** Makes the names of the copies durable too. */
  async finish(): Promise<void> {
    for (const folder of this.#folders) await realDisk.syncDirectory(folder);
  }
}
