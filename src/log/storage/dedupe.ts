import process from "node:process";
import type { WireText } from "../../protocol/text.ts";
import type { LogContext } from "./context.ts";
import { encodeJson, fileName } from "./folder.ts";

const MAX_KEY_LENGTH = 128;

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
  readonly #byKey = new Map<WireText, Entry>();
  /** In order of offset. Those before `#oldest` have left the window. */
  #entries: Entry[] = [];
  #oldest = 0;
  /** The last offset in each file, by its name. */
  readonly #files = new Map<string, number>();

  constructor(log: LogContext) {
    this.#log = log;
  }

  offsetOf(key: WireText): number {
    const entry = this.#byKey.get(key);
    return entry && entry[2] > this.#log.now() - this.#log.settings.dedupeMs ? entry[1] : 0;
  }

  add(key: WireText, offset: number, time: number): void {
    // A copy, since a slice would keep all the headers that it was cut from alive.
    const entry: Entry = [` ${key}`.slice(1) as WireText, offset, time];
    this.#byKey.set(entry[0], entry);
    this.#entries.push(entry);
    if (this.#entries.length - this.#oldest > this.#log.settings.dedupeIds) this.#dropOldest();
  }

  /** Forgets the appends that failed, so that their retries are stored. */
  forgetAfter(lastOffset: number): void {
    while (this.#entries.length > this.#oldest && this.#entries.at(-1)![1] > lastOffset) {
      this.#forget(this.#entries.pop()!);
    }
  }

  /** Durably keeps the ids of a segment that is about to be sealed. */
  async save({ base, end }: { base: number; end: number }): Promise<void> {
    const start = this.#entries.findLastIndex((entry) => entry[1] < base) + 1;
    const entries = this.#entries.slice(Math.max(start, this.#oldest))
      .filter((entry) => entry[1] < end);
    if (entries.length === 0) return;
    await this.#log.folder.replace(fileName(base, "ids"), encodeJson(entries));
    this.#files.set(fileName(base, "ids"), entries.at(-1)![1]);
  }

  async load(base: number): Promise<void> {
    const file = fileName(base, "ids");
    const entries = (await this.#log.folder.readJson<Entry[]>(file))?.value;
    if (!entries) {
      this.#log.report("warn", "A log's message ids are damaged; a retry may be stored twice", {
        file,
      });
    }
    for (const entry of entries ?? []) this.add(...entry);
    this.#files.set(file, entries?.at(-1)?.[1] ?? 0);
  }

  /** Lets go of the ids that are too old, and of the files that hold no others. */
  async expire(): Promise<void> {
    const cutoff = this.#log.now() - this.#log.settings.dedupeMs;
    while (this.#entries[this.#oldest]?.[2] <= cutoff) this.#dropOldest();
    for (const [file, lastOffset] of this.#files) {
      if (this.#entries[this.#oldest]?.[1] <= lastOffset) break;
      await this.#log.folder.remove(file);
      this.#files.delete(file);
    }
  }

  #dropOldest(): void {
    this.#forget(this.#entries[this.#oldest++]);
    if (2 * this.#oldest < this.#entries.length) return;
    this.#entries = this.#entries.slice(this.#oldest);
    this.#oldest = 0;
  }

  #forget(entry: Entry): void {
    if (this.#byKey.get(entry[0]) === entry) this.#byKey.delete(entry[0]);
  }
}
