// Where streams are kept. A folder holds a stream from when its note is in place until it is renamed.
import { join } from "node:path";
import type { Logger } from "../../../core/logger.ts";
import { describe } from "../../../core/message/errors.ts";
import { type Disk, unlessMissing } from "../../../io/storage/disk.ts";
import { refuseIfNewer } from "../../../io/storage/versions.ts";
import { encodeJson, Folder } from "../../../log/folder.ts";
import type { StreamNote } from "./stream.ts";

export const NOTE = "stream.note";
const DELETED = "deleted", VERSION = 1;
const FOLDER_NAME = /^[\w-]*-[\da-f]{12}$/;

/** A name may be too long for a folder, or differ from another only in case. */
export async function createFolder(disk: Disk, root: string, note: StreamNote): Promise<Folder> {
  const suffix = crypto.getRandomValues(new Uint8Array(6)).toHex();
  const name = note.config.name.replace(/[^\w-]/g, "_").slice(0, 64);
  const folder = new Folder(disk, join(root, `${name}-${suffix}`));
  await disk.makeDirectory(folder.path);
  await saveNote(folder, note);
  return folder;
}

export function saveNote(folder: Folder, { config, created, isDraft }: StreamNote): Promise<void> {
  return folder.replace(NOTE, encodeJson({ version: VERSION, config, created, isDraft }));
}

/** It needs no free space. Call `wipe` once the log is closed. */
export async function markDeleted(folder: Folder): Promise<void> {
  await unlessMissing(folder.rename(NOTE, DELETED));
  await folder.sync();
}

/** It never rejects. What it fails to delete, the next start does. */
export async function wipe(folder: Folder, logger: Logger): Promise<void> {
  try {
    for (const name of await folder.disk.list(folder.path)) {
      if (name !== DELETED) await folder.remove(name);
    }
    await folder.sync();
    await folder.remove(DELETED);
    await folder.disk.remove(folder.path);
  } catch (error) {
    const fields = { folder: folder.path, error: describe(error) };
    logger.warn("Could not delete a stream's folder", fields);
  }
}

/** Also clears away what an interrupted creation or deletion has left. */
export async function findFolders(
  disk: Disk,
  root: string,
  logger: Logger,
): Promise<[Folder, StreamNote][]> {
  const found: [Folder, StreamNote][] = [], leftovers: Folder[] = [];
  for (const name of (await unlessMissing(disk.list(root)) ?? []).sort()) {
    if (!FOLDER_NAME.test(name)) continue;
    const folder = new Folder(disk, join(root, name)), files = await disk.list(folder.path);
    const file = await folder.readJson<StreamNote & { version: number }>(NOTE), note = file?.value;
    refuseIfNewer(folder.pathOf(NOTE), Math.max(file?.version ?? 0, note?.version ?? 0), VERSION);
    if (files.includes(DELETED) || (!file && !files.some((each) => each.endsWith(".log")))) {
      leftovers.push(folder);
    } else if (note && !found.some(([, other]) => isSamePlace(other, note))) {
      found.push([folder, note]);
    } else {
      const why = "its note is damaged or missing, or its name is taken";
      logger.error(`Left a stream's folder unopened: ${why}`, { folder: folder.path });
    }
  }
  for (const folder of leftovers) await wipe(folder, logger);
  return found;
}

function isSamePlace(first: StreamNote, second: StreamNote): boolean {
  return first.config.name === second.config.name && first.isDraft === second.isDraft;
}
