// Finds the files of a later release in a log's folder, without changing any.
import { wordsOf } from "../core/message/block.ts";
import { readWire } from "../core/message/text.ts";
import { refuseIfNewer } from "../io/storage/versions.ts";
import { type Folder, JOURNAL_FILE } from "./folder.ts";
import { FORMAT_VERSION, segmentVersion } from "./format.ts";

export const JOURNAL_VERSION = 1, TABLE_VERSION = 1;

/** Enough for the version of any file. */
const HEAD_BYTES = 32;
/** A table begins with a double, and random bytes often make a huge whole number. */
const MAX_TABLE_VERSION = 1000;

/** Throws if the file is newer. `notes` has the version of each known note's value, by file name. */
export async function refuseNewerFile(
  folder: Folder,
  name: string,
  notes: Readonly<Record<string, number>>,
): Promise<void> {
  const kind = /(?:^|\.)(log|table|index|ids|note|state|journal)$/.exec(name)?.[1];
  if (!kind) return;
  const path = folder.pathOf(name);
  if (Object.hasOwn(notes, name)) {
    const note = await folder.readJson<{ version?: unknown } | null>(name);
    refuseIfNewer(path, note?.version, FORMAT_VERSION);
    return refuseIfNewer(path, note?.value?.version, notes[name]);
  }
  const head = await folder.disk.read(path, 0, HEAD_BYTES);
  if (kind === "log") refuseIfNewer(path, segmentVersion(head), FORMAT_VERSION);
  else if (kind === "table") {
    const version = head.length < 8 ? 0 : wordsOf(head).getFloat64(0, true);
    if (version <= MAX_TABLE_VERSION) refuseIfNewer(path, version, TABLE_VERSION);
  } else {
    const [, version] = /^skerry-(?:log|journal) (\d+)\s/.exec(readWire(head, 0, head.length)) ??
      [];
    refuseIfNewer(path, Number(version), name === JOURNAL_FILE ? JOURNAL_VERSION : FORMAT_VERSION);
  }
}
