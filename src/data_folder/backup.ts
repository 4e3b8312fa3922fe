import { basename, dirname, join, posix, resolve, sep } from "node:path";
import { describe, RelayError } from "../core/message/errors.ts";
import { realDisk, unlessMissing } from "../io/storage/disk.ts";
import { Folder } from "../log/folder.ts";
import { Copier, type Progress } from "./copier.ts";
import { foldersInOrder } from "./copy_order.ts";
import { checkDataFolder, everythingIn } from "./formats.ts";
import { LOCK, LOGS, LOST_AND_FOUND, MQTT, ROLLUPS, STREAMS } from "./layout.ts";
import { FILES, type ListedFile, type Manifest, saveManifest, UNFINISHED } from "./manifest.ts";
import {
  filesIn,
  type HeldFile,
  holdFile,
  holdFolder,
  isLogFolder,
  unlessGone,
} from "./snapshot.ts";

/** Files that are held before any is copied, so that folders are close in time. One log may add more. */
const MAX_HELD_FILES = 512;

/** Copies a data folder, which a relay may be using, into the new or empty folder `to`. */
export async function backUp(dataDir: string, to: string, progress: Progress): Promise<Manifest> {
  const backup = new Folder(realDisk, to), time = new Date().toISOString();
  try {
    await checkFolders(dataDir, to);
    await realDisk.makeDirectory(to);
    // It fails if another backup has begun there.
    await Deno.mkdir(backup.pathOf(UNFINISHED), { mode: 0o700 });
    await using undoing = new AsyncDisposableStack();
    undoing.defer(() => Deno.remove(backup.pathOf(UNFINISHED), { recursive: true }));
    progress.totalBytes = await measure(dataDir);
    const files = await copyAll(dataDir, new Copier(backup.pathOf(UNFINISHED), progress));
    await backup.rename(UNFINISHED, FILES);
    undoing.move();
    await backup.sync();
    await saveManifest(backup, { time, files });
    return { time, files };
  } catch (cause) {
    if (cause instanceof RelayError) throw cause;
    const text = `Cannot back ${dataDir} up into ${to}: ${describe(cause)}`;
    throw new RelayError("storage_failed", text, { cause });
  }
}

async function checkFolders(dataDir: string, to: string): Promise<void> {
  const names = await unlessMissing(realDisk.list(dataDir)) ?? [];
  if (![LOCK, LOGS, STREAMS, MQTT, ROLLUPS].some((name) => names.includes(name))) {
    const remedy = "give --data the folder that the relay has as its dataDir";
    throw new RelayError("invalid_options", `${dataDir} holds no relay's data: ${remedy}`);
  }
  if ((await realPathOf(to) + sep).startsWith(await realPathOf(dataDir) + sep)) {
    throw new RelayError("invalid_options", `${to} lies in the data folder: name one outside it`);
  }
  if ((await unlessMissing(realDisk.list(to)))?.some((name) => name !== LOST_AND_FOUND)) {
    throw new RelayError("invalid_options", `${to} is not empty: name a new folder`);
  }
  // What keeps a later format consistent is not known here.
  await checkDataFolder(realDisk, dataDir, await everythingIn(realDisk, dataDir));
}

/** Also for what does not exist yet. */
async function realPathOf(path: string): Promise<string> {
  const whole = resolve(path);
  return await unlessMissing(Deno.realPath(whole)) ??
    join(await realPathOf(dirname(whole)), basename(whole));
}

async function measure(dataDir: string): Promise<number> {
  let bytes = 0;
  for await (const folder of foldersInOrder(dataDir)) {
    for (const name of filesIn(join(dataDir, folder))) {
      bytes += unlessGone(() => Deno.statSync(join(dataDir, folder, name)))?.size ?? 0;
    }
  }
  return bytes;
}

async function copyAll(dataDir: string, copier: Copier): Promise<ListedFile[]> {
  const listed: ListedFile[] = [], held: [folder: string, HeldFile][] = [];
  const copyHeld = async (): Promise<void> => {
    for (let next; (next = held.pop());) {
      // Each is closed at once, since it may be keeping a deleted segment on the relay's disk.
      const [folder, { name, size }] = next;
      using file = next[1].file;
      listed.push(await copier.copy(file, size, posix.join(folder, name)));
    }
  };
  try {
    for await (const folder of foldersInOrder(dataDir)) {
      const path = join(dataDir, folder), names = filesIn(path);
      if (isLogFolder(names) || names.length <= MAX_HELD_FILES) {
        for (const each of holdFolder(path)) held.push([folder, each]);
      } else {
        // So many are messages that were set aside, and each stands alone.
        for (const name of names) {
          const each = holdFile(path, name);
          if (each && held.push([folder, each]) >= MAX_HELD_FILES) await copyHeld();
        }
      }
      if (held.length >= MAX_HELD_FILES) await copyHeld();
    }
    await copyHeld();
  } finally {
    for (const [, { file }] of held) file.close();
  }
  await copier.finish();
  return listed.sort((a, b) => a.path < b.path ? -1 : 1);
}
