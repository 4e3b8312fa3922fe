import type { Broker } from "../../../core/broker/broker.ts";
import { FilterSet } from "../../../core/message/filter_set.ts";
import { composeMessage, type MessageView } from "../../../core/message/message_view.ts";
import { hasWildcard, isLiteralSubject, matches, splits } from "../../../core/message/subject.ts";
import type { Extent } from "../../../core/message/subject_rule.ts";
import type { WireText } from "../../../core/message/text.ts";
import type { Origin } from "../../../core/registry/origin.ts";
import type { Remote, Route } from "../../../core/registry/route.ts";
import { Moment } from "../../../io/storage/clock.ts";
import type { ServerAddress } from "../../../io/transport/server_address.ts";
import { closeQuietly } from "../../../io/transport/socket.ts";
import { HubDialer } from "./dialer.ts";
import type { LinkFailure } from "./failure.ts";
import { labelOf } from "./hub_address.ts";
import { Inbound, type Listener } from "./inbound.ts";
import { LeafConnection, type LeafOwner } from "./leaf_connection.ts";
import { OWN_PREFIX } from "./local_interest.ts";
import type { OutageFile } from "./outage_file.ts";
import type { SendOutcome } from "./outbound.ts";
import { LinkCounters, type LinkSettings } from "./settings.ts";
import type { UplinkStats } from "./stats.ts";

/** A link that lasted this long clears its address of earlier refusals. */
const STEADY_MS = 60_000;
/** An outage is logged when its cause changes, and otherwise this often. */
const REMINDER_MS = 600_000;

/** What keeps a subject off the live link, whatever the hub wants. */
type Barrier = "own" | "ruled_out" | "withheld";

export type Crossing = SendOutcome | Barrier | "served" | "unwanted";

/** These run inside the link's read loop, so they must not throw. */
interface LinkWatcher {
  /** The hub has accepted the relay, and its interest is known. */
  onUp?(): void;
  /**
   * Whatever was sent and not answered may or may not have arrived. If the link ended because an
   * upload held up its pings, `stuckBytes` is the size of that upload, give or take a few KiB.
   */
  onDown?(stuckBytes: number): void;
  /** While the link is up, the hub has begun or ceased to want `filter`, in its own spelling. */
  onInterest?(filter: WireText, wanted: boolean): void;
  /** A server has joined or left the hub's cluster. */
  onHubChanged?(): void;
}

/** Subjects on which the hub can answer, and which no local subscriber sees. */
interface LinkInbox {
  /** Ends in a dot. Add one token to make a reply subject. It outlasts reconnects. */
  readonly prefix: WireText;
  close(): void;
}

/**
 * The relay's leaf link. Once started, it connects again and again until it is closed. Services
 * that send or listen on it spell subjects as the hub does. Its rules are in the site's spelling.
 */
export class Uplink implements Remote<Route>, LeafOwner {
  readonly settings: LinkSettings;
  readonly broker: Broker;
  readonly counters: LinkCounters = new LinkCounters();
  readonly dialer: HubDialer;
  readonly inbound: Inbound;

  readonly #watchers = new Set<LinkWatcher>();
  readonly #withheld = new Set<{ filters: readonly WireText[] }>();
  readonly #mirrored = new Set<{ filters: readonly WireText[] }>();
  readonly #closing = new AbortController();
  #running: Promise<void> | undefined;
  /** What was last logged about each address in this outage. */
  readonly #reported = new Map<string, { message: string; at: number }>();
  readonly #outageFile: OutageFile | undefined;
  #leaf: LeafConnection | undefined;
  #changed = new Moment();
  /** When the outage began, if that was before this relay started. */
  #downSince: number | undefined;
  #lastError: string | undefined;

  constructor(settings: LinkSettings, broker: Broker, outageFile?: OutageFile) {
    this.settings = settings;
    this.broker = broker;
    this.#outageFile = outageFile;
    const since = outageFile?.since ?? Infinity;
    this.#downSince = since <= this.#changed.time ? since : undefined;
    this.inbound = new Inbound(this);
    this.dialer = new HubDialer(this, (...args) => this.#reportAttempt(...args));
  }

  /** Call it once all that takes or keeps out the hub's messages is in place. */
  start(): void {
    this.#running ??= this.#run();
  }

  get isUp(): boolean {
    return this.#leaf?.outbound !== undefined;
  }

  /** The most that the hub takes in one message, headers included. 0 while the link is down. */
  get maxPayload(): number {
    return this.#leaf?.outbound?.maxPayload ?? 0;
  }

  get hubVersion(): string | undefined {
    return this.#leaf?.greeting.info.version;
  }

  /** Returns a function that ends it. A link that is already up is not announced. */
  watch(watcher: LinkWatcher): () => void {
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }

  /** Whether a stream or any other subscriber at the hub wants `subject`. False while down. */
  hasInterest(subject: WireText): boolean {
    return this.isUp && !this.#leaf!.wanted.table.routeOf(subject).isEmpty;
  }

  /** Whether the site's own `allow` and `deny` let `subject` leave. `send` does not ask this. */
  mayLeave(subject: WireText): boolean {
    return this.settings.outbound.passes(subject);
  }

  /** The same for all the subjects that `filters` match. */
  leaving(filters: readonly WireText[]): Extent {
    return this.settings.outbound.extent(filters);
  }

  /** A site's subject as the hub spells it. */
  atHub(subject: WireText): WireText {
    return this.settings.prefix?.toHub(subject) ?? subject;
  }

  /**
   * Copies a message to the link, whatever the hub's interest. Messages keep their order. Only a
   * fraction of a second's worth may be under way at once, so that live traffic overtakes the rest.
   */
  send(
    subject: WireText,
    payload: string | Uint8Array,
    options: { reply?: WireText; headers?: Uint8Array } = {},
  ): SendOutcome {
    const leaf = this.#leaf;
    if (!leaf?.outbound) return "down";
    if (options.reply && !isLiteralSubject(options.reply)) return "forbidden";
    const message = composeMessage(subject, payload, options);
    const route = leaf.wanted.table.routeOf(subject);
    const served = route.groups.length === 0 ? [] : this.#queuesAtSite(subject);
    return leaf.outbound.sendBackground(message, route, served);
  }

  /** Resolves true when `send` has room for a message of any size, or false if the link is down. */
  room(): Promise<boolean> {
    return this.isUp ? this.#leaf!.pacer.room() : Promise.resolve(false);
  }

  /** Resolves true once the hub has read all that was sent, or false if the link goes down first. */
  flush(): Promise<boolean> {
    return this.isUp ? this.#leaf!.pacer.allRead() : Promise.resolve(false);
  }

  /**
   * Keeps from the site those of the hub's messages with headers for which `test` is true. Returns
   * a function that ends it.
   */
  dropInbound(test: (message: MessageView) => boolean): () => void {
    this.inbound.dropTests.add(test);
    return () => this.inbound.dropTests.delete(test);
  }

  /** `onMessage` gets a borrowed message, and must not throw. */
  openInbox(onMessage: (message: MessageView) => void): LinkInbox {
    const { inboxes } = this.inbound, prefix = this.inbound.newInboxPrefix();
    inboxes.set(prefix, onMessage);
    this.#advertiseInbox(true);
    return { prefix, close: () => inboxes.delete(prefix) && this.#advertiseInbox(false) };
  }

  /** It outlasts reconnects. Returns a function that ends it. */
  listen(listener: Listener): () => void {
    const { listeners } = this.inbound;
    listeners.add(listener);
    this.#advertiseListener(listener, true);
    return () => listeners.delete(listener) && this.#advertiseListener(listener, false);
  }

  /** Keeps the hub's live messages on `filters` from the site. Returns a function that ends it. */
  keepOut(filters: readonly WireText[]): () => void {
    const entry = { filters };
    this.#mirrored.add(entry);
    this.#applyMirrored();
    return () => this.#mirrored.delete(entry) && this.#applyMirrored();
  }

  /** Keeps local messages on `filters` off the live link. Returns a function that ends it. */
  withhold(filters: readonly WireText[]): () => void {
    const entry = { filters };
    const invalidate = (): void =>
      filters.forEach((filter) => this.broker.registry.invalidate(filter));
    this.#withheld.add(entry);
    invalidate();
    return () => {
      this.#withheld.delete(entry);
      invalidate();
    };
  }

  /** Gives the hub's own route for a subject that it wants, and that may go live. */
  select(subject: WireText): Route | undefined {
    const route = this.#leaf!.wanted.table.resolve(this.atHub(subject));
    return route.isEmpty || this.#barrierOf(subject) ? undefined : route;
  }

  /** What would become of a live message, if `offer` were given it. Nothing is sent or counted. */
  foresee(message: MessageView, served: readonly WireText[]): Crossing {
    const subject = message.subject(), outbound = this.#leaf?.outbound;
    const route = outbound && this.select(subject);
    if (route) return outbound.foresee(message, route, served);
    return this.#barrierOf(subject) ?? (outbound ? "unwanted" : "down");
  }

  #barrierOf(subject: WireText): Barrier | undefined {
    if (subject.startsWith(OWN_PREFIX)) return "own";
    if (!this.mayLeave(subject)) return "ruled_out";
    const isWithheld = this.#withheld.values()
      .some(({ filters }) => filters.some((filter) => matches(filter, subject)));
    return isWithheld ? "withheld" : undefined;
  }

  splits(filter: WireText): boolean {
    const { outbound, prefix } = this.settings;
    return this.#leaf!.wanted.table.splits(this.atHub(filter)) || outbound.splits(filter) ||
      prefix?.splits(filter) ||
      this.#withheld.values().some(({ filters }) => splits(filters, filter));
  }

  offer(message: MessageView, route: Route, served: readonly WireText[], origin: Origin): boolean {
    return !origin.isRemote && !!this.#leaf?.outbound?.sendLive(message, route, served, origin);
  }

  onInterest(filter: WireText, queue: WireText, change: number): void {
    const outbound = this.#leaf?.outbound;
    outbound?.interest.update(filter, queue, change);
    if (filter.startsWith("_INBOX.") && !hasWildcard(filter)) outbound?.advertiseSoon();
    else outbound?.advertise();
  }

  onUp(): void {
    const { address, info } = this.#leaf!.greeting;
    this.counters.connects++;
    this.#changed = new Moment();
    this.#downSince = undefined;
    this.#outageFile?.note(undefined);
    this.#lastError = undefined;
    this.dialer.forgetErrors();
    this.#reported.clear();
    this.#applyMirrored();
    // Only now, so that a relay whose link is down routes as cheaply as one without a link.
    this.broker.registry.setRemote(this);
    this.inbound.inboxes.forEach(() => this.#advertiseInbox(true));
    for (const listener of this.inbound.listeners) this.#advertiseListener(listener, true);
    const server = info.server_name ?? undefined;
    this.broker.logger.info("The uplink is up", { address: labelOf(address), server });
    for (const watcher of [...this.#watchers]) watcher.onUp?.();
  }

  onDown(stuckBytes: number): void {
    this.broker.registry.setRemote(undefined);
    for (const watcher of [...this.#watchers]) watcher.onDown?.(stuckBytes);
  }

  onHubInterest(filter: WireText, wanted: boolean): void {
    for (const each of this.settings.prefix?.filtersAtSite(filter) ?? [filter]) {
      this.broker.registry.invalidate(each);
    }
    for (const watcher of this.#watchers) watcher.onInterest?.(filter, wanted);
  }

  onHubChanged(): void {
    for (const watcher of this.#watchers) watcher.onHubChanged?.();
  }

  stats(): UplinkStats {
    const leaf = this.#leaf, up = this.isUp ? leaf : undefined, { counters } = this;
    return {
      state: up ? "up" : "down",
      since: Math.min(this.#downSince ?? Infinity, this.#changed.time),
      address: up && labelOf(up.greeting.address),
      server: up?.greeting.info.server_name ?? undefined,
      lastError: this.#lastError,
      addressErrors: up ? {} : this.dialer.errors(),
      rttMs: up?.pacer.rttMs,
      ...counters,
      sentBytes: counters.sentBytes + (leaf?.outbox.sentBytes ?? 0),
      receivedBytes: counters.receivedBytes + (leaf?.input.receivedBytes ?? 0),
      pendingBytes: up?.outbox.pendingBytes ?? 0,
      hubSubscriptions: up?.wanted.size ?? 0,
      localSubscriptions: up?.outbound?.interest.size ?? 0,
    };
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#leaf?.close();
    await this.#running;
    if (this.#lastError !== undefined) this.#noteOutage();
    await this.#outageFile?.close();
  }

  /** It is noted again and again, since a time of this run moves when the clock is set. */
  #noteOutage(): void {
    this.#outageFile?.note(this.#downSince ?? this.#changed.time);
  }

  async #run(): Promise<void> {
    const { signal } = this.#closing, { dialer } = this;
    for (let greeting; (greeting = await dialer.next(signal));) {
      if (signal.aborted) return closeQuietly(greeting.socket);
      const leaf = this.#leaf = new LeafConnection(this, greeting), { address } = greeting;
      const startedAt = performance.now(), failure = await leaf.run();
      this.#leaf = undefined;
      if (signal.aborted) return;
      if (performance.now() - startedAt >= STEADY_MS) dialer.succeeded(address);
      dialer.failed(address, failure);
      if (leaf.wasUp) this.#reportLoss(address, failure);
      else this.#reportAttempt(address, failure);
    }
  }

  #reportLoss(address: ServerAddress, { message }: LinkFailure): void {
    this.#changed = new Moment();
    this.#noteOutage();
    this.#lastError = message;
    this.broker.logger.warn("The uplink is down", { address: labelOf(address), cause: message });
  }

  #reportAttempt(address: ServerAddress, { message }: LinkFailure): void {
    const label = labelOf(address), last = this.#reported.get(label), at = performance.now();
    this.counters.failedAttempts++;
    this.#noteOutage();
    this.#lastError = message;
    if (last?.message === message && at - last.at < REMINDER_MS) return;
    this.#reported.set(label, { message, at });
    this.broker.logger.warn("Cannot join the hub; trying again", {
      address: label,
      cause: message,
    });
  }

  /** A queue group with a member here was served when the message arrived. */
  #queuesAtSite(subject: WireText): WireText[] {
    const message = composeMessage(subject, "");
    if (this.settings.prefix?.enter(message) === false) return [];
    return this.broker.registry.routeOf(message.subject()).groups.map(([{ queue }]) => queue);
  }

  #applyMirrored(): void {
    const filters = [...this.#mirrored].flatMap((each) => each.filters),
      { outbound } = this.#leaf ?? {};
    this.inbound.mirrored = filters.length > 0 ? new FilterSet(filters) : undefined;
    outbound?.interest.mute(filters);
    outbound?.advertise();
  }

  #advertiseListener(listener: Listener, isOpen: boolean): void {
    const outbound = this.#leaf?.outbound;
    if (outbound?.interest.updateListener(listener.filter, isOpen) === false && isOpen) {
      listener.onRefused?.();
    }
    outbound?.advertise();
  }

  #advertiseInbox(isOpen: boolean): void {
    const outbound = this.#leaf?.outbound;
    outbound?.interest.updateInbox(this.inbound.inboxRoot, isOpen);
    outbound?.advertise();
  }
}
