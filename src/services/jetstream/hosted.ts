import { toWire } from "../../core/message/text.ts";
import type { LogStorage } from "../../log/log.ts";
import type { LogTap } from "../logs/tap.ts";
import { Consumers } from "./consumer/consumers.ts";
import type { Site } from "./site.ts";
import type { SourceConfig, StreamConfig } from "./stream/config.ts";
import { DirectGet } from "./stream/direct_get.ts";
import { Follower } from "./stream/follower.ts";
import { Stream, type StreamNote } from "./stream/stream.ts";

/** A stream with all that serves it: its consumers, its followers of other streams, and its subjects. */
export class HostedStream {
  readonly stream: Stream;
  readonly consumers: Consumers;
  readonly directGet: DirectGet;
  followers: Follower[] = [];

  readonly #site: Site;
  readonly #tap: LogTap;
  #claim: Disposable | undefined;

  /** It takes and removes nothing before `configure`, so that the streams can first find each other. */
  constructor(site: Site, tap: LogTap, storage: LogStorage, note: StreamNote, isFixed: boolean) {
    this.#site = site;
    this.#tap = tap;
    this.stream = new Stream(site, storage, note, isFixed);
    this.consumers = new Consumers(site, this.stream);
    this.directGet = new DirectGet(site, this.stream);
    this.#setFollowers(note.config);
  }

  configure(config: StreamConfig): void {
    const { stream } = this, { intake } = stream, { name, mirror } = config;
    this.#release();
    stream.configure(config);
    this.#setFollowers(config);
    const filters = intake?.filters ?? [];
    const direct = [name, ...mirror ? [mirror.name] : []]
      .flatMap((each) => [`$JS.API.DIRECT.GET.${each}`, `$JS.API.DIRECT.GET.${each}.>`]).map(
        toWire,
      );
    if (intake) this.#tap.add(intake);
    this.#claim = this.#site.claim([...filters, ...direct], filters);
    for (const consumer of this.consumers.all()) consumer.start();
  }

  /** The log stays open. */
  close(isDeleted: boolean): void {
    this.#release();
    for (const follower of this.followers) follower.close();
    this.consumers.close(isDeleted);
    this.stream.close();
  }

  #release(): void {
    if (this.stream.intake) this.#tap.remove(this.stream.intake);
    this.#claim?.[Symbol.dispose]();
    this.#claim = undefined;
  }

  #setFollowers({ mirror, sources = mirror ? [mirror] : [] }: StreamConfig): void {
    const old = new Map(this.followers.map((follower) => [follower.key, follower]));
    const followerOf = (source: SourceConfig): Follower =>
      old.get(Follower.keyOf(source)) ?? new Follower(this.#site, this.stream, source);
    this.followers = sources.map(followerOf);
    // Its cursor stays, so that a source that is added again goes on where it was.
    for (const follower of old.values()) {
      if (this.followers.includes(follower)) continue;
      follower.stop();
      this.stream.storage.settled().then(() => follower.close());
    }
  }
}
