import { join } from "node:path";
import { type AppendFile, type Disk, unlessMissing } from "./disk.ts";

export const TEMPORARY = ".tmp";

type Fill = (file: AppendFile) => Promise<void>;

/** One directory, and the safe ways to change it. */
export class Directory {
  readonly disk: Disk;
  readonly path: string;

  constructor(disk: Disk, path: string) {
    this.disk = disk;
    this.path = path;
  }

  pathOf(name: string): string {
    return join(this.path, name);
  }

  /** Creates it if need be. Returns the function that unlocks it, or nothing if another has it. */
  async lock(): Promise<(() => void) | undefined> {
    await this.disk.makeDirectory(this.path);
    return await this.disk.lock(this.pathOf("lock"));
  }

  /** Undefined if there is no such file. */
  read(name: string): Promise<Uint8Array | undefined> {
    const path = this.pathOf(name);
    return unlessMissing(this.disk.size(path).then((size) => this.disk.read(path, 0, size)));
  }

  /** After a crash the file is as it was, or as it is meant to be. */
  async replace(name: string, bytes: Uint8Array): Promise<void> {
    await this.prepare(name + TEMPORARY, (file) => file.write(bytes));
    await this.rename(name + TEMPORARY, name);
    await this.sync();
  }

  /** The first step of a replacement. A failure leaves no file, since the disk may be full. */
  async prepare(temporary: string, fill: Fill): Promise<void> {
    try {
      await this.#write(temporary, async (file) => {
        await fill(file);
        await file.sync();
      });
    } catch (error) {
      await this.remove(temporary).catch(() => {});
      throw error;
    }
  }

  /** With no sync, for what can be rebuilt. */
  overwrite(name: string, bytes: Uint8Array): Promise<void> {
    return this.#write(name, (file) => file.write(bytes));
  }

  rename(from: string, to: string): Promise<void> {
    return this.disk.rename(this.pathOf(from), this.pathOf(to));
  }

  remove(name: string): Promise<void> {
    return this.disk.remove(this.pathOf(name));
  }

  /** Makes the creations, renames and removals so far survive a power cut. */
  sync(): Promise<void> {
    return this.disk.syncDirectory(this.path);
  }

  async #write(name: string, fill: Fill): Promise<void> {
    const file = await this.disk.openToAppend(this.pathOf(name));
    try {
      await file.truncate(0);
      await fill(file);
    } finally {
      file.close();
    }
  }
}
