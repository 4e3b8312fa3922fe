// The file operations of all that is stored, so that a test can use a forgetful or full disk.
import { dirname, resolve } from "node:path";
import process from "node:process";

/** A file that only grows at its end. Nothing written is durable before `sync`. */
export interface AppendFile {
  /** Writes all of `bytes`. If it rejects, some of them may be there. */
  write(bytes: Uint8Array): Promise<void>;
  truncate(size: number): Promise<void>;
  sync(): Promise<void>;
  close(): void;
}

/** For small reads, which the kernel's cache serves faster than a thread could be asked. */
export interface ReadFile {
  /** Gives how much it read, which is short only at the end of the file. */
  read(into: Uint8Array, position: number): number;
  close(): void;
}

/** Creating, renaming and removing are durable only after `syncDirectory`. */
export interface Disk {
  /** With its parents, and durably. */
  makeDirectory(path: string): Promise<void>;
  syncDirectory(path: string): Promise<void>;
  /** Returns the function that unlocks it, or nothing if another holds the lock. */
  lock(path: string): Promise<(() => void) | undefined>;
  list(path: string): Promise<string[]>;
  size(path: string): Promise<number>;
  /** A new array, which is short only at the end of the file. */
  read(path: string, position: number, length: number): Promise<Uint8Array>;
  openToRead(path: string): ReadFile;
  /** Creates the file if need be. */
  openToAppend(path: string): Promise<AppendFile>;
  rename(from: string, to: string): Promise<void>;
  /** Also takes an empty directory. One that is not there is no error. */
  remove(path: string): Promise<void>;
}

// Messages may be private, and other users of the machine have not passed the relay's permissions.
const FILE_MODE = 0o600, DIRECTORY_MODE = 0o700;

export const realDisk: Disk = {
  async makeDirectory(path: string): Promise<void> {
    const parent = dirname(resolve(path));
    try {
      await Deno.mkdir(path, { mode: DIRECTORY_MODE });
    } catch (error) {
      if (error instanceof Deno.errors.AlreadyExists) return;
      if (!(error instanceof Deno.errors.NotFound) || parent === resolve(path)) throw error;
      await this.makeDirectory(parent);
      await Deno.mkdir(path, { mode: DIRECTORY_MODE });
    }
    await this.syncDirectory(parent).catch((error) => {
      // A relay that is granted only its data directory may not open the one above.
      if (!(error instanceof Deno.errors.NotCapable)) throw error;
    });
  },

  async syncDirectory(path: string): Promise<void> {
    if (Deno.build.os === "windows") return; // It has no such call.
    using directory = await Deno.open(path);
    await directory.sync();
  },

  async lock(path: string): Promise<(() => void) | undefined> {
    const file = await Deno.open(path, { create: true, write: true, mode: FILE_MODE });
    let locked = false;
    try {
      locked = await file.tryLock(true);
    } finally {
      if (!locked) file.close();
    }
    return locked ? () => file.close() : undefined;
  },

  list: (path) => Array.fromAsync(Deno.readDir(path), (entry) => entry.name),

  size: async (path) => (await Deno.stat(path)).size,

  async read(path: string, position: number, length: number): Promise<Uint8Array> {
    using file = await Deno.open(path);
    file.seekSync(position, Deno.SeekMode.Start);
    const bytes = new Uint8Array(length);
    let filled = 0;
    while (filled < length) {
      const count = await file.read(bytes.subarray(filled));
      if (count === null) break;
      filled += count;
    }
    return bytes.subarray(0, filled);
  },

  openToRead(path: string): ReadFile {
    // Only this API reads at a position in one system call.
    const fs = process.getBuiltinModule("node:fs"), file = openForNode(fs, path);
    return {
      read(into: Uint8Array, position: number): number {
        let filled = 0;
        for (let count = 1; count > 0 && filled < into.length; filled += count) {
          count = fs.readSync(file, into, filled, into.length - filled, position + filled);
        }
        return filled;
      },
      close: () => fs.closeSync(file),
    };
  },

  async openToAppend(path: string): Promise<AppendFile> {
    // Not in append mode, in which Windows refuses to truncate.
    const file = await Deno.open(path, { create: true, write: true, mode: FILE_MODE });
    file.seekSync(0, Deno.SeekMode.End);
    return {
      async write(bytes: Uint8Array): Promise<void> {
        for (let at = 0; at < bytes.length;) at += await file.write(bytes.subarray(at));
      },
      async truncate(size: number): Promise<void> {
        await file.truncate(size);
        file.seekSync(size, Deno.SeekMode.Start);
      },
      sync: () => file.syncData(),
      close: () => file.close(),
    };
  },

  rename: (from, to) => Deno.rename(from, to),

  remove: (path) => unlessMissing(Deno.remove(path)),
};

/** Undefined if the file or directory that `operation` needs is not there. */
export function unlessMissing<T>(operation: Promise<T>): Promise<T | undefined> {
  return operation.catch((error): undefined => {
    if (!(error instanceof Deno.errors.NotFound)) throw error;
  });
}

function openForNode(fs: typeof import("node:fs"), path: string): number {
  try {
    return fs.openSync(path, "r");
  } catch (error) {
    throw (error as { code?: string }).code === "ENOENT" ? new Deno.errors.NotFound(path) : error;
  }
}
