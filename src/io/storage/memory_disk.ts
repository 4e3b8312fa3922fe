import { basename, dirname } from "node:path";
import { Block, free } from "../../core/message/block.ts";
import { yieldToEventLoop } from "../../core/time/waiting.ts";
import type { AppendFile, Disk, ReadFile } from "./disk.ts";

/** Files that last as long as the process, so that one engine serves memory and disk alike. */
export class MemoryDisk implements Disk {
  readonly #files = new Map<string, Block>();

  makeDirectory(): Promise<void> {
    return Promise.resolve();
  }

  syncDirectory(): Promise<void> {
    return Promise.resolve();
  }

  lock(): Promise<() => void> {
    return Promise.resolve(() => {});
  }

  list(path: string): Promise<string[]> {
    const inside = this.#files.keys().filter((name) => dirname(name) === path);
    return Promise.resolve(inside.map((name) => basename(name)).toArray());
  }

  size(path: string): Promise<number> {
    return Promise.try(() => this.#find(path).length);
  }

  read(path: string, position: number, length: number): Promise<Uint8Array> {
    return Promise.try(() => this.#find(path).view().slice(position, position + length));
  }

  openToRead(path: string): ReadFile {
    const file = this.#find(path);
    return {
      read(into: Uint8Array, position: number): number {
        const part = file.bytes.subarray(position, Math.min(position + into.length, file.length));
        into.set(part);
        return part.length;
      },
      close(): void {},
    };
  }

  openToAppend(path: string): Promise<AppendFile> {
    const file = this.#files.getOrInsertComputed(path, () => new Block(0));
    return Promise.resolve({
      write: (bytes) =>
        Promise.try(() => {
          file.regrow(bytes.length);
          file.putBytes(bytes);
        }),
      truncate: (size) => Promise.try(() => void (file.length = size)),
      // Or streams that feed each other would never let a socket be read.
      sync: yieldToEventLoop,
      close(): void {},
    });
  }

  rename(from: string, to: string): Promise<void> {
    return Promise.try(() => {
      this.#files.set(to, this.#find(from));
      this.#files.delete(from);
    });
  }

  remove(path: string): Promise<void> {
    const file = this.#files.get(path);
    if (file) free(file.bytes);
    this.#files.delete(path);
    return Promise.resolve();
  }

  #find(path: string): Block {
    const file = this.#files.get(path);
    if (!file) throw new Deno.errors.NotFound(path);
    return file;
  }
}
