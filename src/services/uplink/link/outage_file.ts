import type { Logger } from "../../../core/logger.ts";
import { describe } from "../../../core/message/errors.ts";
import { utf8Decoder, utf8Encoder } from "../../../core/message/text.ts";
import { isCredible } from "../../../io/storage/clock.ts";
import type { Directory } from "../../../io/storage/directory.ts";

const NAME = "outage.json", VERSION = 1;

/**
 * Keeps when the link went down, for as long as it is down, so that a restart does not shorten an
 * outage. Only the figure that is shown depends on it, so no failure here stops anything.
 */
export class OutageFile {
  readonly #folder: Directory;
  readonly #logger: Logger;
  #since: number | undefined;
  #saving: Promise<void> | undefined;
  #isNewer = false;

  private constructor(folder: Directory, logger: Logger) {
    this.#folder = folder;
    this.#logger = logger;
  }

  static async open(folder: Directory, logger: Logger): Promise<OutageFile> {
    const file = new OutageFile(folder, logger);
    await file.#load().catch((error) => file.#warn("read", error));
    return file;
  }

  /** In milliseconds since the epoch. */
  get since(): number | undefined {
    return this.#since;
  }

  /** With no time, the outage is over. A link that flaps has one write under way at most. */
  note(since: number | undefined): void {
    if (since === this.#since || this.#isNewer) return;
    this.#since = since;
    this.#saving ??= this.#save();
  }

  async close(): Promise<void> {
    await this.#saving;
  }

  async #load(): Promise<void> {
    const bytes = await this.#folder.read(NAME);
    if (!bytes) return;
    const { version, since } = JSON.parse(utf8Decoder.decode(bytes));
    this.#isNewer = version > VERSION;
    if (this.#isNewer) throw new Error(`it has format ${version}, which needs a newer Skerry`);
    if (!Number.isSafeInteger(since)) throw new Error("it is damaged");
    this.#since = since;
  }

  async #save(): Promise<void> {
    let since: number | undefined;
    do {
      await this.#write(since = this.#since).catch((error) => this.#warn("update", error));
    } while (since !== this.#since);
    this.#saving = undefined;
  }

  async #write(since: number | undefined): Promise<void> {
    const folder = this.#folder;
    await folder.disk.makeDirectory(folder.path);
    if (since !== undefined && isCredible(since)) {
      const json = JSON.stringify({ version: VERSION, since });
      return await folder.replace(NAME, utf8Encoder.encode(`${json}\n`));
    }
    await folder.remove(NAME);
    await folder.sync();
  }

  #warn(action: string, error: unknown): void {
    this.#logger.warn(`Cannot ${action} when the outage began, so its length may be wrong`, {
      file: this.#folder.pathOf(NAME),
      cause: describe(error),
    });
  }
}
