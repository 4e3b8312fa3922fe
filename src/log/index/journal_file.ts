import { crc32 } from "node:zlib";
import { utf8Decoder, utf8Encoder } from "../../core/message/text.ts";
import type { AppendFile } from "../../io/storage/disk.ts";
import { refuseIfNewer } from "../../io/storage/versions.ts";
import type { LogContext } from "../context.ts";
import { JOURNAL_FILE } from "../folder.ts";
import { JOURNAL_VERSION as VERSION } from "../versions.ts";

/** The file is written anew once it is this much larger than twice its first entry. */
const SLACK_BYTES = 256 << 10;

/** A line that names the format and the log, and then a checksum and a JSON value on each line. */
export class JournalFile<Entry> {
  readonly #log: LogContext;
  #file: AppendFile | undefined;
  #size = 0;
  /** 0 while the file is missing, or may end in half a line. */
  #maxSize = 0;

  constructor(log: LogContext) {
    this.#log = log;
  }

  /** Whether the next entry must stand alone, and be given to `replace`. */
  get isDueForReplacing(): boolean {
    return this.#size >= this.#maxSize;
  }

  /** The entries before the first that is damaged: to skip one could lose a message. */
  async read(): Promise<Entry[]> {
    const log = this.#log, bytes = await log.folder.read(JOURNAL_FILE);
    if (!bytes) return [];
    const [title, ...lines] = utf8Decoder.decode(bytes).split("\n");
    // The epoch must end its line, or a damaged line feed would hide the first entry.
    const [, version, epoch] = /^skerry-journal (\d+) (\w+$)?/.exec(title) ?? [];
    refuseIfNewer(log.folder.pathOf(JOURNAL_FILE), Number(version), VERSION);
    const bodies = lines.slice(0, -1).map(bodyOf), bad = bodies.indexOf(undefined);
    // A crash can spoil only the last line, and never the first, which is renamed into place.
    if (
      epoch !== log.identity.epoch || !bodies[0] || (bad > 0 && bodies.slice(bad).some(Boolean))
    ) {
      log.report("error", "A log's journal is damaged, so it forgets some removals and consumers", {
        file: JOURNAL_FILE,
      });
    }
    if (epoch !== log.identity.epoch) return [];
    this.#size = bytes.length;
    if (bodies[0] && bad < 0 && lines.at(-1) === "") {
      this.#maxSize = 2 * lines[0].length + SLACK_BYTES;
    }
    // What a killed relay wrote but never synced is about to be relied on.
    await (await this.#open()).sync();
    return (bad < 0 ? bodies : bodies.slice(0, bad)).map((body) => JSON.parse(body!));
  }

  async append(entry: Entry): Promise<void> {
    const bytes = utf8Encoder.encode(lineOf(entry)), maxSize = this.#maxSize;
    this.#maxSize = 0;
    const file = await this.#open();
    await file.write(bytes);
    await file.sync();
    this.#size += bytes.length;
    this.#maxSize = maxSize;
  }

  async replace(entry: Entry): Promise<void> {
    const { folder, identity: { epoch } } = this.#log;
    const bytes = utf8Encoder.encode(`skerry-journal ${VERSION} ${epoch}\n${lineOf(entry)}`);
    this.#maxSize = 0;
    this.close();
    await folder.replace(JOURNAL_FILE, bytes);
    this.#size = bytes.length;
    this.#maxSize = 2 * bytes.length + SLACK_BYTES;
  }

  close(): void {
    this.#file?.close();
    this.#file = undefined;
  }

  async #open(): Promise<AppendFile> {
    const { folder } = this.#log;
    return this.#file ??= await folder.disk.openToAppend(folder.pathOf(JOURNAL_FILE));
  }
}

function lineOf(entry: unknown): string {
  const body = JSON.stringify(entry);
  return `${crc32(body)} ${body}\n`;
}

function bodyOf(line: string): string | undefined {
  const body = line.slice(line.indexOf(" ") + 1);
  return body && line.startsWith(`${crc32(body)} `) ? body : undefined;
}
