import process from "node:process";
import type { WireText } from "../core/message/text.ts";
import type { LogContext } from "./context.ts";
import { encodeJson, fileName } from "./folder.ts";
import { IdRing } from "./id_ring.ts";

const MAX_KEY_LENGTH = 128;
/** A file is made and read whole, on the heap. */
const IDS_PER_FILE = 50_000;

type Entry = [key: WireText, offset: number, time: number];

/** What stands for `id` in the window and on disk: itself, or a hash if it is long. */
export function keyOf(id: WireText): WireText {
  if (id.length <= MAX_KEY_LENGTH) return id;
  const hash = process.getBuiltinModule("node:crypto").createHash("sha256").update(id, "latin1");
  // No header value holds a line break, so no short id can equal this.
  return `\n${hash.digest("base64")}` as WireText;
}

/**
 * The ids of the latest records, bounded in number and age. Those of the segment being written come
 * back from its records. The others have files of their own, which outlive their segments if need be.
 */
export class DedupeWindow {
  readonly #log: LogContext;
  /** In order of offset. */
  readonly #ids = new IdRing();
  /** The last offset in each file, by its name. */
  readonly #files = new Map<string, number>();

  constructor(log: LogContext) {
    this.#log = log;
  }

  get size(): number {
    return this.#ids.size;
  }

  get latestTime(): number {
    return this.#ids.size > 0 ? this.#ids.timeOf(this.#ids.end - 1) : 0;
  }

  offsetOf(key: WireText): number {
    const ids = this.#ids, entry = ids.find(key);
    return entry > 0 && ids.timeOf(entry) > this.#cutoff() ? ids.offsetOf(entry) : 0;
  }

  add(key: WireText, offset: number, time: number): void {
    const ids = this.#ids;
    ids.push(key, offset, time);
    while (ids.size > this.#log.settings.dedupeIds) ids.dropOldest();
  }

  /** Forgets the appends that failed, so that their retries are stored. */
  forgetAfter(lastOffset: number): void {
    const ids = this.#ids;
    while (ids.size > 0 && ids.offsetOf(ids.end - 1) > lastOffset) ids.dropNewest();
  }

  /** Durably keeps the ids of a segment that is about to be sealed. */
  async save({ base, end }: { base: number; end: number }): Promise<void> {
    const ids = this.#ids;
    let next = ids.end;
    while (next > ids.first && ids.offsetOf(next - 1) >= base) next--;
    for (let from = base;;) {
      const entries: Entry[] = [];
      for (next = Math.max(next, ids.first); next < ids.end && ids.offsetOf(next) < end; next++) {
        if (entries.length === IDS_PER_FILE) break;
        entries.push([ids.keyOf(next), ids.offsetOf(next), ids.timeOf(next)]);
      }
      if (entries.length === 0) return;
      const file = fileName(from, "ids"), lastOffset = entries.at(-1)![1];
      await this.#log.folder.replace(file, encodeJson(entries));
      this.#files.set(file, lastOffset);
      from = lastOffset + 1;
    }
  }

  async load(base: number): Promise<void> {
    const file = fileName(base, "ids");
    const entries = (await this.#log.folder.readJson<Entry[]>(file))?.value;
    if (!entries) {
      this.#log.report("warn", "A log's message ids are damaged; a retry may be stored twice", {
        file,
      });
    }
    const ids = this.#ids, newest = ids.size > 0 ? ids.offsetOf(ids.end - 1) : 0;
    // Files overlap if a save failed and was tried again.
    for (const entry of entries ?? []) if (entry[1] > newest) this.add(...entry);
    this.#files.set(file, entries?.at(-1)?.[1] ?? 0);
  }

  /** Lets go of the ids that are too old, and of the files that hold no others. */
  async expire(): Promise<void> {
    const ids = this.#ids, cutoff = this.#cutoff();
    while (ids.size > 0 && ids.timeOf(ids.first) <= cutoff) ids.dropOldest();
    for (const [file, lastOffset] of this.#files) {
      if (ids.size > 0 && ids.offsetOf(ids.first) <= lastOffset) break;
      await this.#log.folder.remove(file);
      this.#files.delete(file);
    }
  }

  #cutoff(): number {
    return this.#log.time.now() - this.#log.settings.dedupeMs;
  }
}
