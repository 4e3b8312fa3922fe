// A look at a data folder before anything opens it. Each part repairs and rewrites its files as it
// starts, so the parts cannot do the refusing: the last would find the others' files changed.
import { join } from "node:path";
import { RelayError } from "../core/message/errors.ts";
import type { Disk } from "../io/storage/disk.ts";
import { NewerFormat } from "../io/storage/versions.ts";
import { Folder } from "../log/folder.ts";
import { refuseNewerFile } from "../log/versions.ts";
import { LOGS, MQTT, RESTORING, ROLLUPS, SET_ASIDE, STREAMS } from "./layout.ts";

/** The version of each note's value. A test holds these equal to what a relay writes. */
export const NOTE_VERSIONS: Readonly<Record<string, number>> = {
  "changes.note": 1,
  "clock.note": 1,
  "epochs.note": 1,
  "forward.note": 1,
  "purged.note": 1,
  "start.note": 1,
  "stream.note": 1,
};

const FOLDERS_AT_ONCE = 16, HEAD_BYTES = 64;

/** The parts of a data folder that are going to be opened. */
interface Used {
  readonly logs: readonly string[];
  readonly forwarded: readonly string[];
  readonly streams: boolean;
  readonly rollups: boolean;
  readonly mqtt: boolean;
}

type Check = (folder: Folder, name: string) => Promise<void>;

/** Only reads. Throws if a later release has written there, or a restore was interrupted. */
export async function checkDataFolder(disk: Disk, path: string, used: Used): Promise<void> {
  if ((await namesIn(disk, path)).includes(RESTORING)) {
    throw new RelayError(
      "storage_failed",
      `A restore into ${path} has not finished: run "skerry restore" again`,
    );
  }
  const streams = used.streams ? await namesIn(disk, join(path, STREAMS)) : [];
  const folders: [path: string, check: Check][] = [
    ...used.logs.map((name) => join(LOGS, name)),
    ...streams.map((name) => join(STREAMS, name)),
    ...used.mqtt ? [MQTT] : [],
  ].map((folder) => [folder, checkLogFile]);
  for (const name of used.forwarded) folders.push([join(SET_ASIDE, name), checkAsideFile]);
  if (used.rollups) folders.push([ROLLUPS, checkRollupFile]);

  const work = folders.values();
  const results = await Promise.allSettled(Array.from({ length: FOLDERS_AT_ONCE }, async () => {
    for (const [within, check] of work) {
      const folder = new Folder(disk, join(path, within));
      for (const name of await namesIn(disk, folder.path)) {
        await check(folder, name).catch((error) => {
          if (error instanceof NewerFormat) throw error;
        });
      }
    }
  }));
  for (const result of results) if (result.status === "rejected") throw result.reason;
}

/** All that is there, for one who does not know the relay's options. */
export async function everythingIn(disk: Disk, path: string): Promise<Used> {
  return {
    logs: await namesIn(disk, join(path, LOGS)),
    forwarded: await namesIn(disk, join(path, SET_ASIDE)),
    streams: true,
    rollups: true,
    mqtt: true,
  };
}

/** What cannot be read is left to the part that opens it, which knows what to say. */
function namesIn(disk: Disk, path: string): Promise<string[]> {
  return disk.list(path).catch(() => []);
}

function checkLogFile(folder: Folder, name: string): Promise<void> {
  return refuseNewerFile(folder, name, NOTE_VERSIONS);
}

async function checkAsideFile(folder: Folder, name: string): Promise<void> {
  const { ASIDE_FILE, refuseNewerAside } = await import("../services/uplink/forward/aside_file.ts");
  if (!ASIDE_FILE.test(name)) {
    return await refuseNewerFile(folder, name, { [name]: NOTE_VERSIONS["forward.note"] });
  }
  const path = folder.pathOf(name);
  refuseNewerAside(path, await folder.disk.read(path, 0, HEAD_BYTES));
}

async function checkRollupFile(folder: Folder, name: string): Promise<void> {
  await (await import("../services/rollup/state_store.ts")).refuseNewerState(folder, name);
}
