import { join } from "node:path";
import type { Logger } from "../../../core/logger.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import { matches } from "../../../core/message/subject.ts";
import type { WireText } from "../../../core/message/text.ts";
import type { Uplink } from "../link/uplink.ts";
import { AsideDesk, type AsideSource } from "./aside_desk.ts";
import { AsideFolder } from "./aside_folder.ts";
import { Backlog, type ForwardedLog } from "./backlog.ts";
import { ChangeFilter } from "./changes/change_filter.ts";
import type { ChangeSettings } from "./changes/rule.ts";
import { sourceOf } from "./entry.ts";
import { Epochs } from "./epochs.ts";
import { Forwarder, type ForwarderSettings } from "./forwarder.ts";
import { loadCheckpoint } from "./log_checkpoint.ts";
import { Purged } from "./purged.ts";
import type { ForwardStats } from "./stats.ts";
import { Waiver } from "./waiver.ts";

interface Forwarded extends Omit<ForwarderSettings, "hubSubjects"> {
  readonly log: ForwardedLog;
  readonly changesOnly?: ChangeSettings;
}

interface Surroundings {
  readonly link: Uplink;
  readonly dataDir: string;
  readonly logger: Logger;
}

/** Forwards logs over a link, and keeps their messages from crossing in any other way. */
export class Forwarding {
  readonly desk: AsideDesk;

  readonly #surroundings: Surroundings;
  readonly #forwarders = new Map<string, Forwarder>();
  readonly #sources = new Map<string, AsideSource>();
  readonly #epochs: Epochs[] = [];
  readonly #filters: WireText[] = [];
  readonly #running = new AsyncDisposableStack();

  constructor(surroundings: Surroundings) {
    const { link, logger } = this.#surroundings = surroundings;
    this.desk = new AsideDesk(this.#sources, logger);
    this.#running.defer(link.dropInbound((message) => this.#isOwn(message)));
  }

  /**
   * Reads where a log's forwarding had got to. Nothing is sent or withheld before the function that
   * it gives is called, which cannot fail.
   */
  async prepare({ log, changesOnly, ...settings }: Forwarded): Promise<() => Waiver> {
    const { link, dataDir, logger } = this.#surroundings, { prefix } = link.settings;
    const hubSubjects = settings.subjects.flatMap((each) => prefix?.filtersAtHub(each) ?? each);
    const checkpoint = await loadCheckpoint(log, logger);
    const purged = await Purged.load(log, logger);
    const backlog = new Backlog(log, link, checkpoint.confirmed, purged);
    const reading = { log, backlog, checkpoint, logger };
    const changes = await ChangeFilter.open(changesOnly, hubSubjects, reading);
    await (changes?.release() ?? log.release(checkpoint.confirmed));
    const epochs = await Epochs.begin(log, settings.name, logger, checkpoint.confirmed + 1);
    const aside = new AsideFolder(join(dataDir, "set-aside", log.name));
    const parts = { ...reading, changes, epochs, link, aside };
    return () => {
      // A live copy would be stored by the hub's stream as well.
      this.#running.defer(link.withhold(settings.subjects));
      this.#filters.push(...settings.subjects);
      this.#epochs.push(epochs);
      const forwarder = new Forwarder({ ...settings, hubSubjects }, parts), { closing } = forwarder;
      this.#forwarders.set(log.name, forwarder);
      this.#running.defer(() => forwarder.close());
      const wake = (): void => forwarder.wake();
      this.#sources.set(log.name, { ...settings, link, logger, aside, closing, wake });
      return new Waiver(forwarder, { ...parts, purged });
    };
  }

  /** Nothing while it has no log. */
  stats(): ForwardStats | undefined {
    const all = [...this.#forwarders].map(([name, each]) => [name, each.stats()]);
    return all.length > 0 ? Object.fromEntries(all) : undefined;
  }

  close(): Promise<void> {
    return this.#running.disposeAsync();
  }

  /** `skerry unpack` publishes this site's own messages at the hub, and they have been seen here. */
  #isOwn(message: MessageView): boolean {
    const { epoch, offset = 0 } = sourceOf(message.headers()) ?? {};
    if (!this.#epochs.some((epochs) => epochs.at(offset).epoch === epoch)) return false;
    // On an inbox, it is a copy that a client asked the stream for.
    const subject = message.subject();
    return !subject.startsWith("_INBOX.") && this.#filters.some((each) => matches(each, subject));
  }
}
