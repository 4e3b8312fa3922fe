import type { Logger } from "../../core/logger.ts";
import { describe, RelayError } from "../../core/message/errors.ts";
import { Directory } from "../../io/storage/directory.ts";
import { realDisk, unlessMissing } from "../../io/storage/disk.ts";
import { decodeState, encodeState, refuseNewerHead, type SavedState } from "./state_format.ts";

/**
 * The state's name tells how its relay stopped. Starting renames it, which needs no free space, so
 * a state that has been run from can never pass for a clean one.
 */
const CLEAN = "clean.jsonl", RUNNING = "running.jsonl";
const UNFINISHED = "unfinished.jsonl", DAMAGED = "damaged.jsonl";
const HEAD_BYTES = 64;

/** Throws if the file is a state that a later release has saved. `recover` reports any other fault. */
export async function refuseNewerState(directory: Directory, name: string): Promise<void> {
  if (name !== CLEAN && name !== RUNNING) return;
  const path = directory.pathOf(name);
  const head = await directory.disk.read(path, 0, HEAD_BYTES).catch(() => undefined);
  if (head) refuseNewerHead(path, head);
}

/** What the last run left. */
interface Recovered {
  readonly state?: SavedState;
  /** Whether it took readings that `state` may lack. */
  readonly lossy: boolean;
}

/** The folder in which open windows outlast the process. */
export class StateStore {
  /** Unlocks the folder. */
  readonly close: () => void;
  readonly #directory: Directory;

  private constructor(directory: Directory, unlock: () => void) {
    this.#directory = directory;
    this.close = unlock;
  }

  static async open(path: string): Promise<StateStore> {
    const directory = new Directory(realDisk, path);
    for (const name of [CLEAN, RUNNING]) await refuseNewerState(directory, name);
    try {
      const unlock = await directory.lock();
      if (!unlock) throw new Error("another relay is using it");
      return new StateStore(directory, unlock);
    } catch (cause) {
      const problem = `Cannot keep rollups in ${path}: ${describe(cause)}`;
      const remedy = "Give each relay a dataDir of its own that it may write to";
      throw new RelayError("storage_failed", `${problem}. ${remedy}`, { cause });
    }
  }

  /** Never rejects: a state that cannot be read is set aside. */
  async recover(logger: Logger): Promise<Recovered> {
    let name = CLEAN;
    try {
      const clean = await unlessMissing(this.#rename(CLEAN, RUNNING).then(() => true));
      const file = await this.#directory.read(name = RUNNING);
      return file ? { state: decodeState(file), lossy: !clean } : { lossy: false };
    } catch (error) {
      logger.error("The rollups' saved state is unusable, so its open windows are lost", {
        file: this.#directory.pathOf(DAMAGED),
        cause: describe(error),
      });
      await this.#rename(name, DAMAGED).catch(() => {});
      return { lossy: true };
    }
  }

  /** Writes a state beside the saved one. */
  prepare(state: SavedState): Promise<void> {
    return this.#directory.prepare(UNFINISHED, async (file) => {
      for (const chunk of encodeState(state)) await file.write(chunk);
    });
  }

  /** Replaces the saved state with the prepared one, whole or not at all. */
  commit(): Promise<void> {
    return this.#rename(UNFINISHED, RUNNING);
  }

  /** Declares that the state last saved holds every reading. */
  markClean(): Promise<void> {
    return this.#rename(RUNNING, CLEAN);
  }

  async #rename(from: string, to: string): Promise<void> {
    await this.#directory.rename(from, to);
    await this.#directory.sync();
  }
}
