import { join } from "node:path";
import { describe, RelayError } from "../core/message/errors.ts";
import { Directory } from "../io/storage/directory.ts";
import { realDisk, unlessMissing } from "../io/storage/disk.ts";
import { Folder } from "../log/folder.ts";
import { noteFile, Notes } from "../log/notes.ts";
import { markRestored } from "../services/uplink/forward/restored.ts";
import { Copier, type Progress } from "./copier.ts";
import { checkDataFolder, everythingIn } from "./formats.ts";
import { LOCK, LOGS, LOST_AND_FOUND, MQTT, RESTORING, ROLLUPS } from "./layout.ts";
import { FILES, loadManifest, type Manifest } from "./manifest.ts";

/** Fills a new or empty data folder from the backup in `from`. No relay starts on half of one. */
export async function restore(
  dataDir: string,
  from: string,
  progress: Progress,
): Promise<Manifest> {
  try {
    const manifest = await loadManifest(new Folder(realDisk, from)), source = join(from, FILES);
    await checkDataFolder(realDisk, source, await everythingIn(realDisk, source));
    const data = new Directory(realDisk, dataDir);
    using _locked = await claim(data);
    await copyIn(source, manifest, data.pathOf(RESTORING), progress).catch(async (error) => {
      await removeAll(data.pathOf(RESTORING));
      throw error;
    });
    for (const name of await realDisk.list(data.pathOf(RESTORING))) {
      await data.rename(join(RESTORING, name), name);
    }
    await data.sync();
    await data.remove(RESTORING);
    await data.sync();
    return manifest;
  } catch (cause) {
    if (cause instanceof RelayError) throw cause;
    const text = `Cannot restore ${from} into ${dataDir}: ${describe(cause)}`;
    throw new RelayError("storage_failed", text, { cause });
  }
}

/** Keeps any relay out of the folder, which must hold no data. */
async function claim(data: Directory): Promise<Disposable> {
  using locks = new DisposableStack();
  const found = await unlessMissing(realDisk.list(data.path)) ?? [];
  // A relay that only has rollups locks only their folder.
  const rollups = found.includes(ROLLUPS) ? [new Directory(realDisk, data.pathOf(ROLLUPS))] : [];
  for (const folder of [data, ...rollups]) {
    const unlock = await folder.lock();
    if (!unlock) {
      const why = `${data.path} is in use by a relay, or by another restore`;
      throw new RelayError("storage_failed", `${why}: stop that first`);
    }
    locks.defer(unlock);
  }
  const names = await realDisk.list(data.path);
  if (names.some((name) => ![LOCK, LOST_AND_FOUND, RESTORING].includes(name))) {
    const remedy = "move it away, or name a new folder";
    throw new RelayError("invalid_options", `${data.path} already holds data: ${remedy}`);
  }
  return locks.move();
}

async function copyIn(
  source: string,
  { files }: Manifest,
  target: string,
  progress: Progress,
): Promise<void> {
  await removeAll(target);
  await realDisk.makeDirectory(target);
  const copier = new Copier(target, progress);
  progress.totalBytes = files.reduce((sum, { size }) => sum + size, 0);
  for (const { path, size, crc32 } of files) {
    using file = await unlessMissing(Deno.open(join(source, path)));
    // One byte more shows a file that has grown.
    const copied = file && await copier.copy(file, size + 1, path);
    if (copied?.size === size && copied.crc32 === crc32) continue;
    const why = `${join(source, path)} is ${file ? "not as it was written" : "missing"}`;
    throw new RelayError("storage_failed", `The backup is damaged, and was not restored: ${why}`);
  }
  await copier.finish();
  for (const name of await unlessMissing(realDisk.list(join(target, LOGS))) ?? []) {
    const path = join(target, LOGS, name);
    if ((await Deno.stat(path)).isDirectory) await markRestored(new Folder(realDisk, path));
  }
  // Its devices have gone on since the backup, which MQTT's journal learns from this note.
  const notes = new Notes(new Folder(realDisk, join(target, MQTT))), start = noteFile("start");
  const note = await notes.load(start).catch(() => {});
  if (note) await notes.save(start, { ...note, isRestored: true });
}

function removeAll(path: string): Promise<void> {
  return unlessMissing(Deno.remove(path, { recursive: true }));
}
