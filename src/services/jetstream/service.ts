import { MessageList, Run } from "../../core/message/message_list.ts";
import { composeMessage, type MessageView } from "../../core/message/message_view.ts";
import { fromWire, toWire, type WireText } from "../../core/message/text.ts";
import type { Origin } from "../../core/registry/origin.ts";
import type { Destination, Tap } from "../../core/registry/route.ts";
import { Api, API_PREFIX } from "./api/api.ts";
import { accountInfo, consumerInfo, type Json, streamInfo } from "./api/info.ts";
import type { Catalog } from "./catalog.ts";
import type { Endpoint } from "./consumer/endpoints.ts";
import type { Site } from "./site.ts";
import { addLosses, lossesOf, streamStats } from "./read_stats.ts";
import type { JetStreamStats, StreamStats } from "./stats.ts";

const OF_CONSUMER = /^\$JS\.(ACK|FC|API\.CONSUMER\.MSG\.NEXT)\.(.+)/s;
const OF_STREAM = /^\$JS\.API\.DIRECT\.GET\.([^.]+)/;

/** For a request that is this relay's to answer, and to which there is no responder. */
const NOBODY: Endpoint = { take(): void {} };

/** JetStream as the broker meets it: a tap that leads each of its subjects to an endpoint. */
export class JetStreamService implements Tap<Endpoint> {
  readonly filters: readonly WireText[];
  readonly isPrivate = true;
  readonly site: Site;
  readonly catalog: Catalog;

  readonly #api: Api;
  /** What the API's subjects begin with when they name the domain. */
  readonly #domainPrefix: WireText | undefined;
  readonly #byDomain: Endpoint = { take: (run, origin) => this.#takeByDomain(run, origin) };
  readonly #onceIndexed: Endpoint = { take: (run, origin) => this.#takeOnceIndexed(run, origin) };
  readonly #ends: (() => void)[];

  constructor(site: Site, catalog: Catalog) {
    const { domain, broker: { registry } } = this.site = site;
    const named = domain ? [toWire(`$JS.${domain}.API.>`)] : [];
    this.catalog = catalog;
    this.#api = new Api(site, catalog);
    this.#domainPrefix = named[0]?.slice(0, -1) as WireText | undefined;
    this.filters = [...[`${API_PREFIX}>`, "$JS.ACK.>", "$JS.FC.>"].map(toWire), ...named];
    this.#ends = [registry.tap(this), ...named.map((filter) => registry.advertise(filter))];
  }

  select(wire: WireText): Endpoint | undefined {
    if (!wire.startsWith("$JS.")) return undefined;
    if (this.#domainPrefix && wire.startsWith(this.#domainPrefix)) return this.#byDomain;
    const subject = fromWire(wire), [, kind, rest] = OF_CONSUMER.exec(subject) ?? [];
    if (kind) return this.#endpointOf(kind, rest);
    const [, looked] = OF_STREAM.exec(subject) ?? [];
    if (looked) return this.#directGetOf(looked);
    return subject.startsWith(API_PREFIX) ? this.#api : undefined;
  }

  deliver(run: Run, endpoint: Endpoint, origin: Origin): boolean {
    if (endpoint === NOBODY || (origin.isRemote && !this.#domainPrefix)) return false;
    endpoint.take(run, origin);
    return true;
  }

  describe(endpoint: Endpoint): Destination[] {
    const refuses = endpoint === NOBODY;
    const detail = refuses ? "No stream or consumer here serves it" : "The relay's own takes it";
    return [{ kind: "Service", name: "JetStream", detail, refuses }];
  }

  stats(isBrief?: boolean): JetStreamStats {
    const { pools, bookkeepingBytes, pulls, requests, errors, pastLosses } = this.site.account;
    const losses = { ...pastLosses }, streams: [string, StreamStats][] = [];
    this.catalog.forEach((storage, hosted) => {
      addLosses(losses, lossesOf(storage, hosted));
      if (!isBrief) streams.push([storage.name, streamStats(storage, hosted)]);
    });
    return {
      storageBytes: pools.file.usedBytes,
      memoryBytes: pools.memory.usedBytes,
      bookkeepingBytes,
      waitingPulls: pulls,
      requests,
      requestErrors: errors,
      ...losses,
      streams: Object.fromEntries(streams),
    };
  }

  account(): Json {
    return accountInfo(this.site);
  }

  /** For the monitor, which must not make a log be indexed. */
  stream(name: string): { info: Json; consumers(): Json[] } | undefined {
    const hosted = this.catalog.hosted.get(name);
    return hosted &&
      {
        info: { ...streamInfo(this.site, hosted), cluster: { leader: this.site.name } },
        consumers: () => hosted.consumers.all().map(consumerInfo),
      };
  }

  async close(): Promise<void> {
    for (const end of this.#ends) end();
    await this.#api.idle();
    await this.catalog.close();
  }

  #endpointOf(kind: string, rest: string): Endpoint | undefined {
    const isPull = kind.startsWith("API"), qualifier = isPull ? "" : this.site.qualifier;
    // Any other acknowledgement is for a consumer at the hub.
    if (!rest.startsWith(qualifier)) return undefined;
    const [stream, consumer, more] = rest.slice(qualifier.length).split(".");
    const endpoints = this.catalog.hosted.get(stream)?.consumers.endpointsOf(consumer);
    if (isPull) return (more === undefined && endpoints?.pulls) || NOBODY;
    return (more !== undefined && (kind === "ACK" ? endpoints?.acks : endpoints?.flow)) || NOBODY;
  }

  /** A mirror stands in for an origin that is gone, if it was made to. */
  #directGetOf(name: string): Endpoint {
    const { hosted, fixed } = this.catalog, own = hosted.get(name);
    if (own) return own.stream.config.allow_direct ? own.directGet : NOBODY;
    if (fixed.has(name)) return this.#onceIndexed;
    const mirror = hosted.values()
      .find(({ stream: { config } }) => config.mirror_direct && config.mirror?.name === name);
    return mirror?.directGet ?? NOBODY;
  }

  /** As in nats-server, the domain is taken out of the subject, and a bucket's subjects pass too. */
  #takeByDomain({ messages, from, to }: Run, origin: Origin): void {
    for (let i = from; i < to; i++) {
      const message = messages.at(i), rest = message.subject().slice(this.#domainPrefix!.length);
      const renamed = copyOf(
        message,
        (rest.startsWith("$KV.") ? rest : API_PREFIX + rest) as WireText,
      );
      if (origin.mayPublish?.(renamed) ?? true) this.#route(renamed, origin);
    }
  }

  #takeOnceIndexed({ messages, from, to }: Run, origin: Origin): void {
    for (let i = from; i < to; i++) {
      const copy = copyOf(messages.at(i)), [, name] = OF_STREAM.exec(fromWire(copy.subject()))!;
      const found = this.catalog.find(name).then(({ directGet }) =>
        directGet.take(new Run(MessageList.of(copy), 0), origin)
      );
      origin.hold(found.catch(() => origin.onNoResponders?.(copy)));
    }
  }

  #route(message: MessageView, origin: Origin): void {
    const { broker } = this.site, list = MessageList.of(message);
    broker.send(broker.registry.route(list, 0)!, list, 0, origin);
  }
}

function copyOf(message: MessageView, subject: WireText = message.subject()): MessageView {
  return composeMessage(subject, message.payload(), {
    reply: message.reply(),
    headers: message.headers(),
  });
}
