import { join } from "node:path";
import type { Logger } from "../../../core/logger.ts";
import { matches } from "../../../core/message/subject.ts";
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

interface Forwarding {
  readonly desk: AsideDesk;
  /** By the names of their logs. */
  readonly waivers: ReadonlyMap<string, Waiver>;
  stats(): ForwardStats;
  close(): Promise<void>;
}

/** Forwards each log over `link`, and keeps its messages from crossing in any other way. */
export async function forwardLogs(
  forwarded: readonly Forwarded[],
  { link, dataDir, logger }: { link: Uplink; dataDir: string; logger: Logger },
): Promise<Forwarding> {
  await using starting = new AsyncDisposableStack();
  // A live copy would be stored by the hub's stream as well.
  const filters = forwarded.flatMap(({ subjects }) => subjects);
  starting.defer(link.withhold(filters));
  // `skerry unpack` publishes this site's own messages at the hub, and they have been seen here.
  const allEpochs: Epochs[] = [];
  starting.defer(link.dropInbound((message) => {
    const { epoch, offset = 0 } = sourceOf(message.headers()) ?? {};
    if (!allEpochs.some((epochs) => epochs.at(offset).epoch === epoch)) return false;
    // On an inbox, it is a copy that a client asked the stream for.
    const subject = message.subject();
    return !subject.startsWith("_INBOX.") && filters.some((filter) => matches(filter, subject));
  }));

  const forwarders = new Map<string, Forwarder>(), waivers = new Map<string, Waiver>();
  const sources = new Map<string, AsideSource>();
  for (const { log, changesOnly, ...settings } of forwarded) {
    const { prefix } = link.settings;
    const hubSubjects = settings.subjects.flatMap((each) => prefix?.filtersAtHub(each) ?? each);
    const checkpoint = await loadCheckpoint(log, logger);
    const purged = await Purged.load(log, logger);
    const backlog = new Backlog(log, link, checkpoint.confirmed, purged);
    const reading = { log, backlog, checkpoint, logger };
    const changes = await ChangeFilter.open(changesOnly, hubSubjects, reading);
    await (changes?.release() ?? log.release(checkpoint.confirmed));
    const epochs = await Epochs.begin(log, settings.name, logger, checkpoint.confirmed + 1);
    allEpochs.push(epochs);
    const aside = new AsideFolder(join(dataDir, "set-aside", log.name));
    const parts = { ...reading, changes, epochs, link, aside };
    const forwarder = new Forwarder({ ...settings, hubSubjects }, parts);
    forwarders.set(log.name, forwarder);
    starting.defer(() => forwarder.close());
    waivers.set(log.name, new Waiver(forwarder, { ...parts, purged }));
    const wake = (): void => forwarder.wake();
    sources.set(log.name, { ...settings, link, logger, aside, closing: forwarder.closing, wake });
  }
  const running = starting.move();
  return {
    desk: new AsideDesk(sources, logger),
    waivers,
    stats: () => Object.fromEntries([...forwarders].map(([name, each]) => [name, each.stats()])),
    close: () => running.disposeAsync(),
  };
}
