import type { Broker } from "../../core/broker/broker.ts";
import { RelayError } from "../../core/message/errors.ts";
import type { MessageView } from "../../core/message/message_view.ts";
import type { WireText } from "../../core/message/text.ts";
import type { Directory } from "../../io/storage/directory.ts";
import type { IndexedLog } from "../../log/index/indexed_log.ts";
import type { ReadCache } from "../../log/index/read_cache.ts";
import type { LogStorage } from "../../log/log.ts";
import type { Creditor } from "../../log/purge.ts";
import { PURGE_PREFIX } from "../../protocols/nats/wire/admin.ts";
import { type AdminRequest, AdminService } from "./admin.ts";
import { Answers } from "./answers.ts";
import { FetchService } from "./fetch_service.ts";
import { Log } from "./log.ts";
import { LogTap } from "./tap.ts";

interface Indexing {
  /** Whether it must be opened, however many subjects it has. */
  readonly isNeeded?: boolean;
  readonly isDurable?: boolean;
  readonly countsAsMemory?: boolean;
  lifetimeOf?(message: MessageView): number;
}

/** Lets logs take messages and serve readers: those of the config, and the streams that join them. */
export class LogService {
  readonly answers: Answers;
  /** Those of the config. */
  readonly logs: Log[];
  readonly tap: LogTap;
  readonly fetches: FetchService;
  readonly admin: AdminService;
  /** Whom a purge must ask, by the name of the log. */
  readonly creditors: Map<string, Creditor> = new Map();

  readonly #broker: Broker;
  readonly #untap: (() => void)[];
  #cache: ReadCache | undefined;

  constructor(
    broker: Broker,
    logs: readonly [LogStorage, readonly WireText[]][],
    jetstream: { domain?: string } | undefined,
    dataDir?: Directory,
  ) {
    const { registry, limits, logger } = this.#broker = broker;
    const answers = this.answers = new Answers(broker, jetstream?.domain);
    this.logs = logs.map(([storage, filters]) => new Log(storage, filters, answers));
    this.tap = new LogTap(this.logs, answers, jetstream !== undefined);
    const index = (log: Log): Promise<IndexedLog> => this.openIndex(log.storage);
    this.fetches = new FetchService(this.logs, answers, limits.maxPayload, logger, index);
    this.admin = new AdminService(answers, logger, dataDir);
    this.admin.handle(PURGE_PREFIX, (request) => this.#purge(request));
    this.#untap = [registry.tap(this.tap), registry.tap(this.fetches), registry.tap(this.admin)];
  }

  /** From now on it takes messages, and serves readers. */
  add(storage: LogStorage, filters: readonly WireText[]): void {
    const log = new Log(storage, filters, this.answers);
    this.logs.push(log);
    this.tap.add(log);
    this.fetches.add(log);
    for (const filter of filters) this.#broker.registry.invalidate(filter);
  }

  /** Messages count for what they do in nats-server, so that a limit means the same here. */
  async openIndex(storage: LogStorage, indexing: Indexing = {}): Promise<IndexedLog> {
    const { isDurable = true, countsAsMemory, lifetimeOf = () => Infinity } = indexing;
    const { ReadCache } = await import("../../log/index/read_cache.ts");
    const cache = this.#cache ??= new ReadCache(this.#broker.limits.shares.readCacheBytes);
    const overhead = countsAsMemory ? 16 : 30, forHeaders = countsAsMemory ? 0 : 4;
    const sizeOf = (message: MessageView): number =>
      overhead + message.subjectEnd - message.subjectStart + message.size +
      (message.headerSize > 0 ? forHeaders : 0);
    const maxBytes = indexing.isNeeded ? Infinity : this.#broker.limits.shares.bookkeepingBytes;
    return await storage.openIndex({ cache, isDurable, maxBytes, sizeOf, lifetimeOf });
  }

  async close(): Promise<void> {
    for (const untap of this.#untap) untap();
    await Promise.all([this.fetches.close(), this.admin.close()]);
  }

  async #purge({ name, body, by }: AdminRequest): Promise<object> {
    const storage = this.logs.find((log) => log.name === name)?.storage;
    if (!storage) {
      const remedy = "name one of the relay's logs option. A stream is purged through JetStream";
      throw new RelayError("no_such_log", `There is no log "${name}": ${remedy}`);
    }
    const { purgeLog } = await import("./purge.ts"), creditor = this.creditors.get(name);
    const openIndex = (): Promise<IndexedLog> => this.openIndex(storage);
    const { logger } = this.#broker, request = JSON.stringify(body);
    const result = await purgeLog({ storage, creditor, openIndex }, body).catch((error) => {
      // It may have removed messages all the same, so the relay's output must say who asked.
      if (error instanceof RelayError && error.code === "storage_failed") {
        logger.error("Could not finish a purge", {
          log: name,
          error: error.message,
          request,
          ...by,
        });
      }
      throw error;
    });
    const fields = { log: name, ...result, request, ...by };
    logger[result.unconfirmed > 0 ? "warn" : "info"]("Purged a log", fields);
    return result;
  }
}
