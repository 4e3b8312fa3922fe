// Opening a log in whatever state it was left: first a look that changes nothing, then the repairs.
import { inspectEnvelope, MAX_MESSAGES } from "../core/message/batch/format.ts";
import { wordsOf } from "../core/message/block.ts";
import { TEMPORARY } from "../io/storage/directory.ts";
import { type AppendFile, unlessMissing } from "../io/storage/disk.ts";
import { refuseIfNewer } from "../io/storage/versions.ts";
import { Chain } from "./chain.ts";
import { type LogContext, randomWord } from "./context.ts";
import { DedupeWindow } from "./dedupe.ts";
import { basesOf, encodeJson, fileName, type Folder } from "./folder.ts";
import {
  decodeSegmentHeader,
  FORMAT_VERSION,
  type Identity,
  isWholeButForSize,
  markerAt,
  offsetAt,
  RECORD_HEAD_BYTES,
  SEGMENT_HEADER_BYTES,
  type SegmentHeader,
  segmentVersion,
  sizeAt,
  StoredRecord,
} from "./format.ts";
import { type SavedTime, TIME_FILE } from "./log_time.ts";
import { Segment } from "./segment.ts";

const STATE_FILE = "state";

/** As of the log's creation, its last orderly close or a purge, so the offsets are only lower bounds. */
interface State extends Identity {
  firstOffset: number;
  nextOffset: number;
}

export interface Survey {
  readonly names: string[];
  readonly state: State | undefined;
  readonly identity: Identity;
  readonly files: { base: number; size: number; header: SegmentHeader | undefined }[];
}

export interface Recovered {
  readonly chain: Chain;
  readonly ids: DedupeWindow;
  /** The last segment, open for writing. */
  readonly file: AppendFile;
}

/** Only reads. Throws if a newer release has written there. */
export async function survey(folder: Folder): Promise<Survey> {
  const { disk } = folder;
  const names = await unlessMissing(disk.list(folder.path)) ?? [];
  const stateFile = await folder.readJson<State>(STATE_FILE), state = stateFile?.value;
  refuseIfNewer(folder.pathOf(STATE_FILE), stateFile?.version, FORMAT_VERSION);
  const files: Survey["files"] = [];
  for (const base of basesOf(names, "log")) {
    const path = folder.pathOf(fileName(base, "log"));
    const [size, bytes] = await Promise.all([
      disk.size(path),
      disk.read(path, 0, SEGMENT_HEADER_BYTES),
    ]);
    refuseIfNewer(path, segmentVersion(bytes), FORMAT_VERSION);
    files.push({ base, size, header: decodeSegmentHeader(bytes) });
  }
  // With no segment left, offsets may repeat, which a new epoch makes harmless.
  const known = files.findLast((file) => file.header)?.header ?? (files[0] && state);
  const { epoch, marker } = known ?? newIdentity();
  return { names, state, identity: { epoch, marker }, files };
}

function newIdentity(): Identity {
  const epoch = crypto.getRandomValues(new Uint8Array(8)).toHex();
  return { epoch, marker: (randomWord() | 1) >>> 0 }; // Never 0, which a crash can leave anywhere.
}

export function saveState(log: LogContext, firstOffset: number, nextOffset: number): Promise<void> {
  const state: State = { ...log.identity, firstOffset, nextOffset };
  return log.folder.replace(STATE_FILE, encodeJson(state));
}

/** A log that exists needs no free space for this. */
export async function recover(log: LogContext, found: Survey): Promise<Recovered> {
  const { folder } = log,
    { firstOffset = 1, nextOffset = log.settings.firstOffset } = found.state ?? {};
  await folder.disk.makeDirectory(folder.path);
  // A killed relay may have left renames that only the kernel's memory holds.
  await folder.sync();
  const segments = found.files.length > 0
    ? await adoptSegments(log, found)
    : [await createFirstSegment(log, nextOffset)];
  const active = segments.at(-1)!;
  await removeStrays(folder, found.names, segments);
  for (const segment of segments.slice(0, -1)) await segment.loadIndex();

  const ids = new DedupeWindow(log);
  for (const base of basesOf(found.names, "ids")) if (base < active.base) await ids.load(base);
  const file = await folder.disk.openToAppend(folder.pathOf(active.name));
  try {
    await recoverTail(log, active, file, ids, nextOffset);
    const chain = new Chain(log, segments);
    await chain.advance({ offset: firstOffset });
    await resumeTime(log, Math.max(ids.latestTime, ...segments.map((each) => each.latestTime)));
    return { chain, ids, file };
  } catch (error) {
    file.close();
    throw error;
  }
}

async function resumeTime(log: LogContext, latestStamp: number): Promise<void> {
  const note = await log.folder.readJson<SavedTime>(TIME_FILE);
  const saved = note?.value?.version === 1 ? note.value : undefined;
  if (note && !saved) {
    const message = "A log's clock note is damaged; if the clock was ever set, its times are off";
    log.report("warn", message, { file: TIME_FILE });
  }
  log.time.resume(saved, latestStamp);
}

async function createFirstSegment(log: LogContext, base: number): Promise<Segment> {
  const segment = new Segment(log, base);
  await saveState(log, base, base);
  await log.folder.replace(segment.name, segment.header());
  return segment;
}

async function adoptSegments(log: LogContext, { files }: Survey): Promise<Segment[]> {
  const segments: Segment[] = [];
  for (const { base, size, header } of files) {
    const segment = new Segment(log, base, header?.compactedEnd, header?.stamp ?? 0);
    const previous = segments.at(-1);
    if (previous && base < previous.compactedEnd) {
      await segment.remove(); // Compaction merged it into the previous one, and was interrupted.
      continue;
    }
    if (!header) log.report("warn", "A log segment's header is damaged", { file: segment.name });
    segment.size = Math.max(size, SEGMENT_HEADER_BYTES);
    if (previous) previous.end = base;
    segments.push(segment);
  }
  return segments;
}

async function removeStrays(folder: Folder, names: string[], segments: Segment[]): Promise<void> {
  const sealed = new Set(segments.slice(0, -1).map((segment) => segment.base));
  const ids = basesOf(names, "ids").filter((base) => base >= segments.at(-1)!.base);
  for (const kind of ["index", "table"] as const) {
    const strays = basesOf(names, kind).filter((base) => !sealed.has(base));
    for (const base of strays) await folder.remove(fileName(base, kind));
  }
  for (const base of ids) await folder.remove(fileName(base, "ids"));
  for (const name of names) if (name.endsWith(TEMPORARY)) await folder.remove(name);
}

/** Finds where the last segment really ends. `givenOut` is an offset that it is known to have reached. */
async function recoverTail(
  log: LogContext,
  active: Segment,
  file: AppendFile,
  ids: DedupeWindow,
  givenOut: number,
): Promise<void> {
  const { disk } = log.folder, path = log.folder.pathOf(active.name);
  if (await disk.size(path) < SEGMENT_HEADER_BYTES) {
    await file.truncate(0);
    await file.write(active.header());
  }
  let soundBytes = SEGMENT_HEADER_BYTES, soundEnd = active.end;
  active.end = Infinity;
  await active.reindex((record, position) => {
    const { id, offset, count, time, size } = record;
    if (id) ids.add(id, offset, time);
    soundBytes = position + size;
    soundEnd = Math.max(soundEnd, offset + count);
  });

  const tail = await disk.read(path, soundBytes, active.size - soundBytes);
  const spoiled = spoiledOffsets(tail, soundEnd, log.identity.marker);
  // Spoiled records stay, so that the next start passes over their offsets too.
  if (tail.length > 0 && spoiled === 0) {
    await file.truncate(active.size = soundBytes);
    log.report("warn", "Cut an unfinished record off the end of a log", { bytes: tail.length });
  }
  active.end = Math.max(soundEnd + spoiled, givenOut);
  if (active.end > soundEnd) {
    log.reportDamage(active.name, { first: soundEnd, last: active.end - 1 });
  }
  // What a killed relay wrote but never synced is about to be shown to readers.
  await file.sync();
}

/**
 * How many offsets the unreadable end of a log takes. A record that was cut short was never
 * acknowledged, and takes none. One of full length may have been, so its offsets are not used again.
 */
function spoiledOffsets(tail: Uint8Array, first: number, marker: number): number {
  const words = wordsOf(tail);
  let next = first;
  for (let at = 0; at + RECORD_HEAD_BYTES <= tail.length;) {
    if (markerAt(words, at) !== marker && offsetAt(words, at) !== next) break;
    const size = sizeAt(words, at);
    if (at + size > tail.length && !isWholeButForSize(tail.subarray(at))) break;
    next += likelyCount(new StoredRecord(tail, words, at));
    at += Math.max(size, RECORD_HEAD_BYTES);
  }
  return next - first;
}

/** Any field of a spoiled record may be the wrong one, but an envelope has its own checksum. */
function likelyCount(record: StoredRecord): number {
  try {
    return inspectEnvelope(record.payload).count;
  } catch {
    return record.isEnvelope ? Math.min(Math.max(record.count, 1), MAX_MESSAGES) : 1;
  }
}
