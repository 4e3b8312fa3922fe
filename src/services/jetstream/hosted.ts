import { toWire } from "../../core/message/text.ts";
import type { LogStorage } from "../../log/log.ts";
import type { LogTap } from "../logs/tap.ts";
import { Consumers } from "./consumer/consumers.ts";
import type { Site } from "./site.ts";
import {
  cursorNameOf,
  localSourcesOf,
  type SourceConfig,
  sourcesOf,
  type StreamConfig,
} from "./stream/config.ts";
import { DirectGet } from "./stream/direct_get.ts";
import { Follower, type Progress } from "./stream/follower.ts";
import { Stream, type StreamNote } from "./stream/stream.ts";

/** A stream with all that serves it: its consumers, its followers of other streams, and its subjects. */
export class HostedStream {
  readonly stream: Stream;
  readonly consumers: Consumers;
  readonly directGet: DirectGet;
  followers: Follower[] = [];
  /** Those who copy its origins at the hub, by their cursors' names. */
  readonly remotes: Map<string, Progress> = new Map();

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

  /** Each of its mirror or sources. One at the hub has no progress while nothing copies it. */
  origins(): [SourceConfig, Progress | undefined][] {
    const { config } = this.stream, all = new Map(this.remotes);
    for (const each of this.followers) all.set(cursorNameOf(config, each.config), each);
    return sourcesOf(config).map((source) => [source, all.get(cursorNameOf(config, source))]);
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

  #setFollowers(config: StreamConfig): void {
    const old = new Map(this.followers.map((each) => [cursorNameOf(config, each.config), each]));
    const followerOf = (source: SourceConfig): Follower =>
      old.get(cursorNameOf(config, source)) ?? new Follower(this.#site, this.stream, source);
    this.followers = localSourcesOf(config).map(followerOf);
    // Its cursor stays, so that a source that is added again goes on where it was.
    for (const follower of old.values()) {
      if (this.followers.includes(follower)) continue;
      follower.stop();
      this.stream.storage.settled().then(() => follower.close());
    }
  }
}
