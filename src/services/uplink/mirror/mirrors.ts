import { RelayError } from "../../../core/message/errors.ts";
import { cursorNameOf, isOfHub, sourcesOf } from "../../jetstream/stream/config.ts";
import { Copy, type CopyContext } from "./copy.ts";
import { Mirror } from "./mirror.ts";
import type { MirrorStats } from "./stats.ts";
import { copyConfig, type MirrorSettings } from "./stream_config.ts";
import { Writes } from "./writes.ts";

/** All that is copied from the hub: the mirrors of the options, and streams with an `external` origin. */
export class Mirrors {
  readonly #context: CopyContext;
  readonly #settings: ReadonlyMap<string, MirrorSettings>;
  /** By their streams' names, and their sources'. */
  readonly #running = new Map<string, Mirror>();
  readonly #closing = new Set<Promise<void>>();
  readonly #writes: Writes;

  /** The streams are there from the start, so that clients can watch them before the hub is reached. */
  static async start(all: readonly MirrorSettings[], context: CopyContext): Promise<Mirrors> {
    const { catalog } = context;
    for (const settings of all) {
      const { name } = settings, old = catalog.configOf(name);
      if (old && !isOfHub(old)) {
        const remedy = "Start without this mirror, and delete or rename that one";
        const text =
          `Cannot mirror ${name}: the site has a stream or a log of that name. ${remedy}`;
        throw new RelayError("invalid_options", text);
      }
      if (!old) await catalog.install(copyConfig(settings));
      catalog.mirrored.add(name);
    }
    return new Mirrors(all, context);
  }

  private constructor(all: readonly MirrorSettings[], context: CopyContext) {
    this.#context = context;
    this.#settings = new Map(all.map((each) => [each.name, each]));
    context.catalog.onChange = () => this.#adjust();
    this.#adjust();
    const copies = [...this.#running.values()].map(({ copy }) => copy);
    this.#writes = new Writes(copies.filter(({ name }) => this.#settings.has(name)), context);
  }

  stats(): Record<string, MirrorStats> | undefined {
    const all = [...this.#running.values()].map((mirror) => {
      const { name, source, hosted } = mirror.copy;
      return [hosted.stream.config.mirror ? name : `${name}/${source.name}`, mirror.stats()];
    });
    return all.length > 0 ? Object.fromEntries(all) : undefined;
  }

  async close(): Promise<void> {
    this.#context.catalog.onChange = undefined;
    for (const key of this.#running.keys()) this.#stop(key);
    await Promise.all([this.#writes.close(), ...this.#closing]);
  }

  /** Starts and stops mirrors until there is one for each origin at the hub. */
  #adjust(): void {
    const { catalog, link } = this.#context, unwanted = new Set(this.#running.keys());
    for (const [name, hosted] of catalog.hosted) {
      const { config } = hosted.stream, settings = this.#settings.get(name);
      // One that has left the options stays as it is, until someone deletes it.
      if (isOfHub(config) && !settings) continue;
      // The stream has the filters that it was copied with, which may be others by now.
      const sources = settings
        ? [copyConfig(settings).mirror!]
        : sourcesOf(config).filter(({ external }) => external);
      for (const source of sources) {
        const cursorName = cursorNameOf(config, source), key = `${name} ${cursorName}`;
        if (!unwanted.delete(key)) {
          this.#running.set(
            key,
            new Mirror(new Copy(hosted, source, this.#context, settings), link),
          );
        }
        hosted.remotes.set(cursorName, this.#running.get(key)!);
      }
    }
    for (const key of unwanted) this.#stop(key);
  }

  #stop(key: string): void {
    const closed = this.#running.get(key)!.close().finally(() => this.#closing.delete(closed));
    this.#closing.add(closed);
    this.#running.delete(key);
  }
}
