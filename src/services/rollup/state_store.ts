import type { Logger } from "../../core/logger.ts";
import { describe, RelayError } from "../../core/message/errors.ts";
import { syncDirectory } from "../../io/storage/directory_sync.ts";
import { decodeState, encodeState, type SavedState } from "./state_format.ts";

/**
 * The state's name tells how its relay stopped. Starting renames it, which needs no free space, so
 * a state that has been run from can never pass for a clean one.
 */
const CLEAN = "clean.jsonl", RUNNING = "running.jsonl";
const UNFINISHED = "unfinished.jsonl", DAMAGED = "damaged.jsonl", LOCK = "lock";

/** What the last run left. */
export interface Recovered {
  readonly state?: SavedState;
  /** Whether it took readings that `state` may lack. */
  readonly lossy: boolean;
}

/** The folder in which open windows outlast the process. */
export class StateStore {
  readonly #directory: string;
  readonly #lock: Deno.FsFile;

  private constructor(directory: string, lock: Deno.FsFile) {
    this.#directory = directory;
    this.#lock = lock;
  }

  static async open(directory: string): Promise<StateStore> {
    let lock: Deno.FsFile | undefined;
    try {
      // Other users of the machine have not passed the relay's permissions.
      await Deno.mkdir(directory, { recursive: true, mode: 0o700 });
      lock = await Deno.open(`${directory}/${LOCK}`, { create: true, write: true });
      if (!await lock.tryLock(true)) throw new Error("another relay is using it");
      return new StateStore(directory, lock);
    } catch (cause) {
      lock?.close();
      const problem = `Cannot keep rollups in ${directory}: ${describe(cause)}`;
      const remedy = "Give each relay a dataDir of its own that it may write to";
      throw new RelayError("storage_failed", `${problem}. ${remedy}`, { cause });
    }
  }

  /** Never rejects: a state that cannot be read is set aside. */
  async recover(logger: Logger): Promise<Recovered> {
    let name = CLEAN;
    try {
      const clean = await unlessMissing(this.#rename(CLEAN, RUNNING).then(() => true));
      const file = await unlessMissing(Deno.readFile(this.#path(name = RUNNING)));
      return file ? { state: decodeState(file), lossy: !clean } : { lossy: false };
    } catch (error) {
      logger.error("The rollups' saved state is unusable, so its open windows are lost", {
        file: this.#path(DAMAGED),
        cause: describe(error),
      });
      await this.#rename(name, DAMAGED).catch(() => {});
      return { lossy: true };
    }
  }

  /** Writes a state beside the saved one. */
  async prepare(state: SavedState): Promise<void> {
    try {
      using file = await Deno.create(this.#path(UNFINISHED));
      for (const chunk of encodeState(state)) {
        for (let at = 0; at < chunk.length;) at += await file.write(chunk.subarray(at));
      }
      await file.syncData();
    } catch (error) {
      // On a full disk, the logs need the room.
      await Deno.remove(this.#path(UNFINISHED)).catch(() => {});
      throw error;
    }
  }

  /** Replaces the saved state with the prepared one, whole or not at all. */
  commit(): Promise<void> {
    return this.#rename(UNFINISHED, RUNNING);
  }

  /** Declares that the state last saved holds every reading. */
  markClean(): Promise<void> {
    return this.#rename(RUNNING, CLEAN);
  }

  close(): void {
    this.#lock.close();
  }

  async #rename(from: string, to: string): Promise<void> {
    await Deno.rename(this.#path(from), this.#path(to));
    await syncDirectory(this.#directory);
  }

  #path(name: string): string {
    return `${this.#directory}/${name}`;
  }
}

async function unlessMissing<T>(operation: Promise<T>): Promise<T | undefined> {
  try {
    return await operation;
  } catch (error) {
    if (!(error instanceof Deno.errors.NotFound)) throw error;
  }
}
