import type { Logger } from "../../../core/logger.ts";
import { composeMessage, type MessageView } from "../../../core/message/message_view.ts";
import { isLiteralSubject, matches } from "../../../core/message/subject.ts";
import { SubjectMemo } from "../../../core/message/subject_memo.ts";
import type { Extent } from "../../../core/message/subject_rule.ts";
import type { WireText } from "../../../core/message/text.ts";
import type { Registry } from "../../../core/registry/registry.ts";
import type { Origin, Remote } from "../../../core/registry/subscriber.ts";
import { Moment } from "../../../io/storage/clock.ts";
import { closeQuietly } from "../../../io/transport/socket.ts";
import { HubDialer } from "./dialer.ts";
import type { LinkFailure } from "./failure.ts";
import { type HubAddress, labelOf } from "./hub_address.ts";
import { isWanted, unservedQueues } from "./hub_interest.ts";
import { Inbound } from "./inbound.ts";
import { OWN_PREFIX } from "./local_interest.ts";
import type { Outbound } from "./outbound.ts";
import { Session, type SessionOwner } from "./session.ts";
import { LinkCounters, type LinkSettings } from "./settings.ts";
import type { UplinkStats } from "./stats.ts";
import type { HubLink, LinkInbox, LinkWatcher, SendOutcome } from "./types.ts";

/** A link that lasted this long clears its address of earlier refusals. */
const STEADY_MS = 60_000;
/** An outage is logged when its cause changes, and otherwise this often. */
const REMINDER_MS = 600_000;

/** The relay's leaf link. It connects at once, and again for ever, until it is closed. */
export class Link implements HubLink, Remote, SessionOwner {
  readonly settings: LinkSettings;
  readonly logger: Logger;
  readonly counters: LinkCounters = new LinkCounters();
  readonly dialer: HubDialer;
  readonly inbound: Inbound;

  readonly #registry: Registry;
  readonly #watchers = new Set<LinkWatcher>();
  readonly #withheld = new Set<{ filters: readonly WireText[] }>();
  readonly #closing = new AbortController();
  readonly #running: Promise<void>;
  /** What was last logged about each address in this outage. */
  readonly #reported = new Map<string, { message: string; at: number }>();
  #goesLive = this.#newLiveMemo();
  #session: Session | undefined;
  #since = new Moment();
  #lastError: string | undefined;

  constructor(settings: LinkSettings, registry: Registry, logger: Logger) {
    this.settings = settings;
    this.logger = logger;
    this.#registry = registry;
    this.inbound = new Inbound(settings, registry, this.counters, logger);
    this.dialer = new HubDialer(settings, this.counters, (...args) => this.#reportAttempt(...args));
    this.#running = this.#run();
  }

  get isUp(): boolean {
    return this.#session?.outbound !== undefined;
  }

  get maxPayload(): number {
    return this.#session?.outbound?.maxPayload ?? 0;
  }

  get hubVersion(): string | undefined {
    return this.#session?.greeting.info.version;
  }

  watch(watcher: LinkWatcher): () => void {
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }

  hasInterest(subject: WireText): boolean {
    return this.isUp && isWanted(this.#session!.wanted.routeOf(subject));
  }

  mayLeave(subject: WireText): boolean {
    return this.settings.outbound.passes(subject);
  }

  leaving(filters: readonly WireText[]): Extent {
    return this.settings.outbound.extent(filters);
  }

  send(
    subject: WireText,
    payload: string | Uint8Array,
    options: { reply?: WireText; headers?: Uint8Array } = {},
  ): SendOutcome {
    const session = this.#session;
    if (!session?.outbound) return "down";
    if (options.reply && !isLiteralSubject(options.reply)) return "forbidden";
    const message = composeMessage(subject, payload, options);
    const route = session.wanted.route(message);
    // A queue group with a member here was served when the message arrived.
    const served = route.groups.length === 0
      ? []
      : this.#registry.route(message).groups.map(([{ queue }]) => queue);
    return session.outbound.sendBackground(message, unservedQueues(route, served));
  }

  room(): Promise<boolean> {
    return this.isUp ? this.#session!.pacer.room() : Promise.resolve(false);
  }

  flush(): Promise<boolean> {
    return this.isUp ? this.#session!.pacer.allRead() : Promise.resolve(false);
  }

  dropInbound(test: (message: MessageView) => boolean): () => void {
    this.inbound.dropTests.add(test);
    return () => this.inbound.dropTests.delete(test);
  }

  openInbox(onMessage: (message: MessageView) => void): LinkInbox {
    const { inboxes } = this.inbound, prefix = this.inbound.newInboxPrefix();
    inboxes.set(prefix, onMessage);
    this.#advertiseInbox(prefix, true);
    return { prefix, close: () => inboxes.delete(prefix) && this.#advertiseInbox(prefix, false) };
  }

  withhold(filters: readonly WireText[]): () => void {
    const entry = { filters };
    this.#withheld.add(entry);
    this.#goesLive = this.#newLiveMemo();
    return () => {
      this.#withheld.delete(entry);
      this.#goesLive = this.#newLiveMemo();
    };
  }

  offer(message: MessageView, origin: Origin, served: readonly WireText[]): boolean {
    const session = this.#session;
    if (!session?.outbound || origin.isRemote) return false;
    const route = session.wanted.route(message), queues = unservedQueues(route, served);
    if ((route.topics.length === 0 && !queues) || !this.#goesLive.get(message)) return false;
    return session.outbound.sendLive(message, queues, origin);
  }

  wants(subject: WireText): boolean {
    return this.hasInterest(subject) && this.#mayGoLive(subject);
  }

  onInterest(filter: WireText, queue: WireText, members: number): void {
    const outbound = this.#session?.outbound;
    outbound?.interest.update(filter, queue, members);
    outbound?.advertise();
  }

  onUp(outbound: Outbound): void {
    const { address, info } = this.#session!.greeting;
    this.counters.connects++;
    this.#since = new Moment();
    this.#lastError = undefined;
    this.#reported.clear();
    // Only now, so that a relay whose link is down routes as cheaply as one without a link.
    this.#registry.remote = this;
    for (const { filter, queue, members } of this.#registry.topics()) {
      outbound.interest.update(filter, queue, members.length);
    }
    for (const prefix of this.inbound.inboxes.keys()) this.#advertiseInbox(prefix, true);
    outbound.advertise();
    const server = info.server_name ?? undefined;
    this.logger.info("The uplink is up", { address: labelOf(address), server });
    for (const watcher of [...this.#watchers]) watcher.onUp?.();
  }

  onDown(stuckBytes: number): void {
    this.#registry.remote = undefined;
    for (const watcher of [...this.#watchers]) watcher.onDown?.(stuckBytes);
  }

  onHubInterest(filter: WireText, wanted: boolean): void {
    for (const watcher of this.#watchers) watcher.onInterest?.(filter, wanted);
  }

  stats(): UplinkStats {
    const session = this.#session, up = this.isUp ? session : undefined, { counters } = this;
    return {
      state: up ? "up" : "down",
      since: this.#since.time,
      address: up && labelOf(up.greeting.address),
      server: up?.greeting.info.server_name ?? undefined,
      lastError: this.#lastError,
      rttMs: up?.pacer.rttMs,
      ...counters,
      sentBytes: counters.sentBytes + (session?.outbox.sentBytes ?? 0),
      receivedBytes: counters.receivedBytes + (session?.input.receivedBytes ?? 0),
      pendingBytes: up?.outbox.pendingBytes ?? 0,
      hubSubscriptions: up?.wanted.size ?? 0,
      localSubscriptions: up?.outbound?.interest.size ?? 0,
    };
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#session?.close();
    await this.#running;
  }

  async #run(): Promise<void> {
    const { signal } = this.#closing, { dialer } = this;
    for (let greeting; (greeting = await dialer.next(signal));) {
      if (signal.aborted) return closeQuietly(greeting.socket);
      const session = this.#session = new Session(this, greeting), { address } = greeting;
      const startedAt = performance.now(), failure = await session.run();
      this.#session = undefined;
      if (signal.aborted) return;
      if (performance.now() - startedAt >= STEADY_MS) dialer.succeeded(address);
      dialer.failed(address, failure);
      if (session.wasUp) this.#reportLoss(address, failure);
      else this.#reportAttempt(address, failure);
    }
  }

  #reportLoss(address: HubAddress, { message }: LinkFailure): void {
    this.#since = new Moment();
    this.#lastError = message;
    this.logger.warn("The uplink is down", { address: labelOf(address), cause: message });
  }

  #reportAttempt(address: HubAddress, { message }: LinkFailure): void {
    const label = labelOf(address), last = this.#reported.get(label), at = performance.now();
    this.counters.failedAttempts++;
    this.#lastError = message;
    if (last?.message === message && at - last.at < REMINDER_MS) return;
    this.#reported.set(label, { message, at });
    this.logger.warn("Cannot join the hub; trying again", { address: label, cause: message });
  }

  #advertiseInbox(prefix: WireText, isOpen: boolean): void {
    const outbound = this.#session?.outbound;
    outbound?.interest.updateInbox(prefix, isOpen);
    outbound?.advertise();
  }

  #mayGoLive(subject: WireText): boolean {
    if (subject.startsWith(OWN_PREFIX) || !this.mayLeave(subject)) return false;
    for (const { filters } of this.#withheld) {
      if (filters.some((filter) => matches(filter, subject))) return false;
    }
    return true;
  }

  #newLiveMemo(): SubjectMemo<boolean> {
    return new SubjectMemo((subject) => this.#mayGoLive(subject));
  }
}
