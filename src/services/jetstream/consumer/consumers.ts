import { describe } from "../../../core/message/errors.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import { matches, overlaps } from "../../../core/message/subject.ts";
import { fromWire, toWire, type WireText } from "../../../core/message/text.ts";
import { Cursor } from "../../../log/index/cursor.ts";
import { offsetAtTime, Search } from "../../../log/index/search.ts";
import { check, failure, noConsumer } from "../errors.ts";
import { formatTime, isSame } from "../json.ts";
import type { Site } from "../site.ts";
import { isValidName, limitOf, MAX_NAME_LENGTH } from "../stream/config.ts";
import type { Stream } from "../stream/stream.ts";
import {
  checkChange,
  completeConfig,
  type ConsumerConfig,
  filtersOf,
  withPause,
} from "./config.ts";
import { Consumer, type ConsumerNote } from "./consumer.ts";
import { ConsumerEndpoints } from "./endpoints.ts";

interface Entry {
  readonly consumer: Consumer;
  readonly endpoints: ConsumerEndpoints;
  readonly claim: Disposable;
}

interface ConsumerRequest {
  readonly config: ConsumerConfig;
  /** With neither, whichever is needed. */
  readonly action?: "create" | "update";
  readonly pedantic?: boolean;
}

/** One stream's consumers: which there may be, where each starts, and how they come and go. */
export class Consumers {
  readonly #site: Site;
  readonly #stream: Stream;
  readonly #entries = new Map<string, Entry>();

  /** It takes up those that the journal has. They wait for `start`. */
  constructor(site: Site, stream: Stream) {
    this.#site = site;
    this.#stream = stream;
    for (const cursor of stream.journal.cursors.values()) {
      if (isValidName(cursor.name)) this.#add(cursor);
    }
  }

  get size(): number {
    return this.#entries.size;
  }

  all(): Consumer[] {
    return [...this.#entries.values()].map(({ consumer }) => consumer);
  }

  endpointsOf(name: string): ConsumerEndpoints | undefined {
    return this.#entries.get(name)?.endpoints;
  }

  get(name: string): Consumer {
    const entry = this.#entries.get(name);
    if (!entry) throw noConsumer();
    return entry.consumer;
  }

  /** Resolves once that is durable. A new consumer waits for `start`. */
  async put({ config: given, action, pedantic }: ConsumerRequest): Promise<Consumer> {
    const name = given.durable_name ?? given.name ??
      crypto.getRandomValues(new Uint8Array(6)).toHex();
    const old = this.#entries.get(name)?.consumer;
    const config = completeConfig(
      given.durable_name ? given : { ...given, name },
      this.#stream.config,
      pedantic,
    );
    if (old) return await this.#change(old, withPause(config, old.config.pause_until), action);
    check(
      [action === "update", 10149, "consumer does not exist"],
      [
        this.size >= limitOf(this.#stream.config.max_consumers),
        10026,
        "maximum consumers limit reached",
      ],
    );
    this.#site.account.checkNewConsumer();
    this.#checkWorkQueue(name, config);
    check(
      [
        name.length > MAX_NAME_LENGTH,
        10102,
        `consumer name is too long, maximum allowed is ${MAX_NAME_LENGTH}`,
      ],
      [!isValidName(name), 10103, "durable name can not contain '.', '*', '>'"],
    );
    const { index } = this.#stream,
      isNewestOnly = config.deliver_policy === "last_per_subject";
    const created = formatTime(Date.now()), delivered = this.#startOf(config) - 1;
    const note: ConsumerNote = { config, created, newestUpTo: isNewestOnly ? index.last : 0 };
    const consumer = this.#add(this.#newCursor(name, note, delivered));
    await this.#sync(config).catch((error) => {
      this.#remove(consumer);
      throw error;
    });
    consumer.advise("consumerCreated", { action: "create" });
    if (consumer.pausedMs > 0) consumer.advisePause();
    return consumer;
  }

  async pause(name: string, until: string | undefined): Promise<Consumer> {
    const consumer = this.get(name);
    consumer.configure(withPause(consumer.config, until));
    await this.#sync(consumer.config);
    return consumer;
  }

  async delete(name: string): Promise<void> {
    const consumer = this.get(name);
    this.#retire(consumer);
    await this.#sync(consumer.config);
  }

  /**
   * Replaces all by the likes of `others`, which count on. They keep their places if this is the
   * same stream, except for a bucket's watchers, who must see the keys that it has gained.
   */
  inherit(others: Consumers, isSameStream: boolean): void {
    const { index, config: { max_msgs_per_subject } } = this.#stream;
    for (const consumer of this.all()) this.#remove(consumer);
    for (const { name, note, cursor: old } of others.all()) {
      const cursor = this.#newCursor(name, { ...note, newestUpTo: 0 }, 0);
      const isWatcher = note.config.deliver_policy === "last_per_subject" &&
        max_msgs_per_subject > 0;
      cursor.count = cursor.floorNumber = old.count;
      if (isSameStream && !isWatcher) cursor.takePlaceOf(old, (offset) => index.has(offset));
      this.#add(cursor);
    }
  }

  /** Tells clients whose pulls wait to pull again. Call it before `close`. */
  release(): void {
    for (const { config, demand } of this.all()) {
      if (!config.deliver_subject) demand.close("409 Leadership Change");
    }
  }

  /** Gives a message that is not stored to the watchers who have got as far as `offset`. */
  tell(notice: MessageView, offset: number): void {
    const subject = fromWire(notice.subject());
    for (const { consumer } of this.#entries.values()) {
      const { config, cursor } = consumer, filters = filtersOf(config);
      const isWatched = filters.length === 0 || filters.some((each) => matches(each, subject));
      if (isWatched && config.ack_policy === "none" && cursor.delivered >= offset) {
        consumer.tell(notice);
      }
    }
  }

  close(isDeleted: boolean): void {
    for (const { consumer, claim } of this.#entries.values()) {
      consumer.close(isDeleted ? "409 Consumer Deleted" : undefined);
      claim[Symbol.dispose]();
    }
    this.#site.account.consumers -= this.size;
    this.#entries.clear();
  }

  async #change(
    consumer: Consumer,
    config: ConsumerConfig,
    action: ConsumerRequest["action"],
  ): Promise<Consumer> {
    const old = consumer.config, isChanged = !isSame({ ...old, name: "" }, { ...config, name: "" });
    check([isChanged && action === "create", 10148, "consumer already exists"]);
    if (isChanged) {
      if (this.#stream.config.retention === "workqueue") this.#checkUnique(consumer.name, config);
      checkChange(old, config);
      const isTaken = old.deliver_subject !== config.deliver_subject && consumer.demand.isPresent;
      check([isTaken, 10013, "consumer name already in use"]);
      consumer.configure(config);
    }
    await this.#sync(config);
    return consumer;
  }

  #newCursor(name: string, note: ConsumerNote, delivered: number): Cursor {
    return note.config.mem_storage
      ? new Cursor(name, note, delivered)
      : this.#stream.journal.addCursor(name, note, delivered);
  }

  #add(cursor: Cursor): Consumer {
    const site = this.#site, names = `${this.#stream.name}.${cursor.name}`;
    const consumer: Consumer = new Consumer(
      site,
      this.#stream,
      cursor,
      () => this.#retire(consumer),
    );
    const answered = (["ACK", "FC"] as const)
      .map((kind) => `${site.prefixOf(kind, this.#stream.name, cursor.name)}>` as WireText);
    const claim = site.claim([...answered, toWire(`$JS.API.CONSUMER.MSG.NEXT.${names}`)], answered);
    this.#entries.set(cursor.name, {
      consumer,
      claim,
      endpoints: new ConsumerEndpoints(site, consumer),
    });
    site.account.consumers++;
    return consumer;
  }

  #retire(consumer: Consumer): void {
    this.#remove(consumer);
    consumer.advise("consumerDeleted", { action: "delete" });
    this.#stream.removeUnwanted(0);
  }

  #remove(consumer: Consumer): void {
    const { name } = consumer;
    this.#entries.get(name)!.claim[Symbol.dispose]();
    this.#entries.delete(name);
    this.#site.account.consumers--;
    this.#stream.journal.deleteCursor(name);
    consumer.close("409 Consumer Deleted");
  }

  /** One that only reads can do without the disk, so a bucket can still be watched on a full disk. */
  async #sync({ mem_storage, durable_name, ack_policy }: ConsumerConfig): Promise<void> {
    const keepsMessages = this.#stream.config.retention === "interest";
    if (mem_storage && !keepsMessages) return;
    await this.#stream.journal.sync().catch((error) => {
      if (!durable_name && ack_policy === "none" && !keepsMessages) return;
      throw failure(10104, `error creating store for consumer: ${describe(error)}`);
    });
  }

  #checkWorkQueue(name: string, config: ConsumerConfig): void {
    if (this.#stream.config.retention !== "workqueue") return;
    check(
      [config.ack_policy !== "explicit", 10098, "workqueue stream requires explicit ack"],
      [
        this.size > 0 && filtersOf(config).length === 0,
        10099,
        "multiple non-filtered consumers not allowed on workqueue stream",
      ],
    );
    this.#checkUnique(name, config);
    check([
      config.deliver_policy !== "all",
      10101,
      "consumer must be deliver all on workqueue stream",
    ]);
  }

  #checkUnique(name: string, config: ConsumerConfig): void {
    const reach = (each: ConsumerConfig): string[] =>
      filtersOf(each).length > 0 ? filtersOf(each) : [">"];
    const taken = this.all().filter((other) => other.name !== name).flatMap((other) =>
      reach(other.config)
    );
    const isShared = reach(config).some((filter) => taken.some((other) => overlaps(filter, other)));
    check([isShared, 10100, "filtered consumer not unique on workqueue stream"]);
  }

  #startOf(config: ConsumerConfig): number {
    const { index } = this.#stream, search = new Search(index, filtersOf(config).map(toWire));
    switch (config.deliver_policy) {
      case "all":
        return index.first;
      case "new":
        return index.last + 1;
      case "last":
        return Math.max(filtersOf(config).length > 0 ? search.newest() : index.last, index.first);
      case "last_per_subject":
        return search.newestOfEach()[0] ?? index.last + 1;
      case "by_start_sequence":
        return Math.max(config.opt_start_seq!, index.first);
      case "by_start_time":
        return offsetAtTime(index, Date.parse(config.opt_start_time!));
    }
  }
}
