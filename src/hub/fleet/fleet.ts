import type { Client, Message } from "../../client/types.ts";
import { pause } from "../../core/time/waiting.ts";
import { ASK_SUBJECT } from "../../services/status/format.ts";
import { nameIn, readSite, type Site, worstFirst } from "./site.ts";
import { ALL_SITES, SiteStream } from "./site_stream.ts";

/** A user that may publish under any name cannot fill the memory. */
export const MAX_SITES = 50_000;
const READS_AT_ONCE = 256;
/** When all known sites have answered, a new one gets this long. It is kept if it comes later. */
const NEWCOMER_MS = 100;

export interface FleetSettings {
  /** For the stream, if it has to be made. */
  readonly replicas: number;
  /** How long the sites have to answer. */
  readonly timeoutMs: number;
}

/** Every site that the hub has heard of. A site is online from a status until it fails to answer. */
export class Fleet {
  /** How often the question has gone out, whatever became of that round. */
  questions = 0;

  readonly #client: Client;
  readonly #settings: FleetSettings;
  readonly #stream: SiteStream;
  readonly #sites = new Map<string, Site>();
  #onHeard: ((name: string) => void) | undefined;

  constructor(client: Client, settings: FleetSettings) {
    this.#client = client;
    this.#settings = settings;
    this.#stream = new SiteStream(client);
    // The stream's own filter, so the hub has no new subscription to announce to the sites.
    client.subscribe(ALL_SITES, (message) => this.#hear(message));
  }

  /** The worst first. */
  sites(): Site[] {
    return [...this.#sites.values()].sort(worstFirst);
  }

  /** Asks all sites, and takes from the stream those that are silent. One call at a time. */
  async ask(signal: AbortSignal = new AbortController().signal): Promise<void> {
    await this.#stream.ensure(this.#settings.replicas);
    const silent = new Set(await this.#stream.names(MAX_SITES));
    const forgotten = new Set(this.#sites.keys().filter((name) => !silent.has(name)));
    const allHeard = new AbortController();
    this.#onHeard = (name) => {
      forgotten.delete(name);
      if (silent.delete(name) && silent.size === 0) allHeard.abort();
    };
    // With no reply subject, each site answers on its own subject, where the stream keeps it.
    this.#client.publish(ASK_SUBJECT);
    this.questions++;
    await this.#client.flush();
    await pause(this.#settings.timeoutMs, AbortSignal.any([signal, allHeard.signal]));
    if (allHeard.signal.aborted) await pause(NEWCOMER_MS, signal);
    signal.throwIfAborted();
    // Silence says nothing about the sites if it is our own connection that has failed.
    await this.#client.flush();

    for (const names = [...silent]; names.length > 0;) {
      await Promise.all(names.splice(0, READS_AT_ONCE).map((name) => this.#recall(name, silent)));
    }
    for (const name of forgotten) this.#sites.delete(name);
  }

  async #recall(name: string, silent: Set<string>): Promise<void> {
    const site = await this.#stream.read(name);
    if (!silent.has(name)) return; // It has answered meanwhile.
    if (site) this.#keep(site);
    else this.#sites.delete(name);
  }

  #hear({ subject, data }: Message): void {
    const name = nameIn(subject);
    if (!name) return;
    this.#keep(readSite(name, data, new Date(), true));
    this.#onHeard?.(name);
  }

  #keep(site: Site): void {
    if (this.#sites.size < MAX_SITES || this.#sites.has(site.name)) {
      this.#sites.set(site.name, site);
    }
  }
}
