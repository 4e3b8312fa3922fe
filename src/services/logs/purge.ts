import { RelayError } from "../../core/message/errors.ts";
import { isValidFilter } from "../../core/message/subject.ts";
import { toWire } from "../../core/message/text.ts";
import type { IndexedLog } from "../../log/index/indexed_log.ts";
import { purge, syncPurge, unsavedPurge } from "../../log/index/purge.ts";
import type { LogStorage } from "../../log/log.ts";
import type { Creditor, PurgeRange } from "../../log/purge.ts";

interface PurgeRequest {
  /** With both, the offset counts if the log has got that far, and otherwise the time. */
  readonly before?: number;
  readonly time?: number;
  readonly subject?: string;
  readonly force: boolean;
}

interface PurgeParts {
  readonly storage: LogStorage;
  readonly creditor: Creditor | undefined;
  openIndex(): Promise<IndexedLog>;
}

/** Resolves once no crash can bring the messages back. What arrives meanwhile stays. */
export async function purgeLog(
  { storage, creditor, openIndex }: PurgeParts,
  body: Record<string, unknown>,
): Promise<{ purged: number; unconfirmed: number }> {
  const request = readRequest(body),
    subject = request.subject === ">" ? undefined : request.subject;
  await storage.settled();
  const end = await endOf(storage, request);
  const range: PurgeRange = subject === undefined
    ? { before: await startOfRecord(storage, end), filter: undefined }
    : { before: end, filter: toWire(subject) };
  // It may refuse, which must come before anything is given up.
  if (subject !== undefined) await openIndex();

  const result = { purged: 0, unconfirmed: 0 };
  const remove = async (owed: number): Promise<void> => {
    const { indexed } = storage;
    storage.countDropped(result.unconfirmed = owed);
    const found = indexed && purge(indexed.index, { filter: subject, seq: range.before });
    const cut = subject === undefined ? await cutBefore(storage, range.before) : 0;
    // The hub is also owed what JetStream has hidden from the site.
    result.purged = Math.max(found ?? cut, owed);
    await syncPurge(storage);
  };
  await (creditor ? creditor.waive(range, request.force, remove) : remove(0));
  return result;
}

async function cutBefore(storage: LogStorage, offset: number): Promise<number> {
  try {
    return await storage.cutBefore(offset);
  } catch (error) {
    throw storage.firstOffset >= offset ? unsavedPurge(error) : error;
  }
}

async function endOf(storage: LogStorage, { before, time }: PurgeRequest): Promise<number> {
  const end = storage.lastOffset + 1;
  if (before !== undefined && before <= end) return before;
  if (time !== undefined) return await storage.offsetAt(time);
  if (before === undefined) return end;
  // It may be a slip of the finger, which must not take all that there is.
  throw invalid(`offset ${before} is past the end of log "${storage.name}", which is at ${end}`);
}

/** Only an index can cut a batch, and a log should not need one for ever because of that. */
async function startOfRecord(storage: LogStorage, offset: number): Promise<number> {
  if (offset <= storage.firstOffset || offset > storage.lastOffset) return offset;
  try {
    const read = await storage.read(offset, 0), start = read.records[0]?.offset ?? offset;
    read.free();
    return Math.min(start, offset);
  } catch (error) {
    if (error instanceof RelayError && error.code === "offset_expired") return offset;
    throw error;
  }
}

/** A field that is misspelt would otherwise widen the purge. */
function readRequest(body: Record<string, unknown>): PurgeRequest {
  const { before, time, subject, force = false, ...unknown } = body, [key] = Object.keys(unknown);
  if (key !== undefined) throw invalid(`"${key}" is unknown; use before, time, subject or force`);
  if (subject !== undefined && (typeof subject !== "string" || !isValidFilter(subject))) {
    throw invalid('subject must be a filter such as "sensor.>"');
  }
  if (typeof force !== "boolean") throw invalid("force must be true or false");
  return { before: whole("before", before, 1), time: whole("time", time, 0), subject, force };
}

function whole(name: string, value: unknown, min: number): number | undefined {
  if (value === undefined) return undefined;
  if (typeof value === "number" && Number.isSafeInteger(value) && value >= min) return value;
  throw invalid(`${name} must be a whole number from ${min} on`);
}

function invalid(remedy: string): RelayError {
  return new RelayError("invalid_options", `Nothing was purged: ${remedy}`);
}
