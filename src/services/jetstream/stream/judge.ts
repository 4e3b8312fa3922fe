// Whether a stream takes a message, by its config and the message's headers.
import type { MessageView } from "../../../core/message/message_view.ts";
import { hasWildcard } from "../../../core/message/subject.ts";
import { fromWire, NO_TEXT, toWire, type WireText } from "../../../core/message/text.ts";
import { keyOf } from "../../../log/dedupe.ts";
import type { MessageIndex } from "../../../log/index/message_index.ts";
import type { LogStorage } from "../../../log/log.ts";
import {
  HAS_LIFETIME,
  MAX_SUBJECT_BYTES,
  REPLACES_ALL,
  REPLACES_SUBJECT,
} from "../../../log/types.ts";
import type { Account } from "../account.ts";
import {
  type ApiError,
  badRequest,
  failure,
  outOfResources,
  sealed,
  storeFailed,
} from "../errors.ts";
import { headerIn, lifetimeIn } from "../headers.ts";
import { limitOf, type StreamConfig } from "./config.ts";
import { Unsynced } from "./unsynced.ts";

const MAX_HEADER_BYTES = 65_535;
/** Those that ask for more than that a message be stored once. */
export const STEERING = /\r\nNats-(Expected-|Rollup:|TTL:|Batch-|Incr:|Schedule:)/;
const UNSUPPORTED = /\r\n(Nats-(?:Batch-Id|Incr|Schedule)):/;

export class Judge {
  readonly unsynced: Unsynced;
  /** The id of the newest message, once there has been one since the start. */
  lastId: WireText | undefined = undefined;

  readonly #storage: LogStorage;
  readonly #index: MessageIndex;
  readonly #account: Account;
  #config: StreamConfig;
  #refusesWhenFull = false;

  constructor(storage: LogStorage, index: MessageIndex, account: Account, config: StreamConfig) {
    this.#storage = storage;
    this.#index = index;
    this.#account = account;
    this.unsynced = new Unsynced(storage, index);
    this.configure(this.#config = config);
  }

  configure(config: StreamConfig): void {
    this.#config = config;
    this.unsynced.maxPerSubject = limitOf(config.max_msgs_per_subject);
    this.#refusesWhenFull = config.discard === "new" &&
      (config.max_msgs > 0 || config.max_bytes > 0 || config.discard_new_per_subject === true);
  }

  /** What stands against a publish even if it is a duplicate. */
  objectToAddress(headers: WireText | undefined): ApiError | undefined {
    if (this.#config.sealed) return sealed();
    const expected = headers && headerIn(headers, "Nats-Expected-Stream");
    if (!expected || expected === toWire(this.#config.name)) return undefined;
    return badRequest(10060, "expected stream does not match");
  }

  objectToHeaders(message: MessageView, headers: WireText): ApiError | undefined {
    const config = this.#config, lifetime = lifetimeIn(headers), lacked = UNSUPPORTED.exec(headers);
    if (lacked) return badRequest(10003, `this server does not support ${lacked[1]}`);
    if (lifetime > 0 && !config.allow_msg_ttl) {
      return badRequest(10166, "per-message TTL is disabled");
    }
    const unmet = this.#unmetExpectation(message, headers),
      rollup = headerIn(headers, "Nats-Rollup");
    if (unmet) return unmet;
    if (rollup && !config.allow_rollup_hdrs) return failure(10111, "rollup not permitted");
    if (rollup && !/^(sub|all)$/i.test(rollup)) {
      return failure(10111, `rollup value invalid: ${JSON.stringify(fromWire(rollup))}`);
    }
    return isNaN(lifetime) ? badRequest(10165, "invalid per-message TTL") : undefined;
  }

  /** The record's flags for what the headers ask and the stream allows. */
  flagsOf(headers: WireText): number {
    const { allow_msg_ttl, allow_rollup_hdrs } = this.#config;
    const rollup = allow_rollup_hdrs && headerIn(headers, "Nats-Rollup")?.toLowerCase();
    return (rollup === "sub" ? REPLACES_SUBJECT : rollup === "all" ? REPLACES_ALL : 0) |
      (allow_msg_ttl && lifetimeIn(headers) > 0 ? HAS_LIFETIME : 0);
  }

  /** What would stand against it however empty the stream were. */
  objectToSize(message: MessageView, size: number): ApiError | undefined {
    const { max_msg_size, max_bytes, discard } = this.#config;
    if (max_msg_size > 0 && message.size > max_msg_size) {
      return badRequest(10054, "message size exceeds maximum allowed");
    }
    if (message.headerSize > MAX_HEADER_BYTES) {
      return badRequest(10097, "header size exceeds maximum allowed of 64k");
    }
    if (message.subjectEnd - message.subjectStart > MAX_SUBJECT_BYTES) {
      return storeFailed("subject too long");
    }
    // nats-server would confirm it, and then drop it with all the others.
    if (max_bytes <= 0 || size <= max_bytes) return undefined;
    return storeFailed(discard === "new" ? "maximum bytes exceeded" : "message too large");
  }

  objectForRoom(message: MessageView, size: number, hasId: boolean): ApiError | undefined {
    const { subjects } = this.#index, { words, subjectStart, subjectEnd } = message;
    const isShort = this.#account.isShortOfMemory &&
      (hasId || subjects.countOf(subjects.find(words, subjectStart, subjectEnd)) === 0);
    if (isShort) return outOfResources("limits.memory");
    return this.#objectForPool(size) ??
      (this.#refusesWhenFull ? this.#objectIfFull([message.subject()], size) : undefined);
  }

  /** For messages that are stored all or none, and take `bytes` together. */
  objectForRoomOfAll(subjects: readonly WireText[], bytes: number): ApiError | undefined {
    if (this.#account.isShortOfMemory) return outOfResources("limits.memory");
    return this.#objectForPool(bytes) ??
      (this.#refusesWhenFull ? this.#objectIfFull(subjects, bytes) : undefined);
  }

  #objectForPool(bytes: number): ApiError | undefined {
    const config = this.#config, pool = this.#account.pools[config.storage];
    return config.max_bytes > 0 || pool.hasRoomFor(bytes) ? undefined : outOfResources(pool.option);
  }

  #objectIfFull(subjects: readonly WireText[], bytes: number): ApiError | undefined {
    const config = this.#config, { unsynced } = this, counts = new Map<WireText, number>();
    let messages = 0, freedBytes = 0;
    for (const subject of subjects) {
      const count = counts.get(subject) ?? unsynced.countOn(subject);
      if (count < unsynced.maxPerSubject) messages++;
      else if (config.discard_new_per_subject) {
        return storeFailed("maximum messages per subject exceeded");
      } else if (!counts.has(subject)) freedBytes += unsynced.replacedBytes(subject);
      counts.set(subject, count + 1);
    }
    if (messages > 0 && unsynced.messages + messages > limitOf(config.max_msgs)) {
      return storeFailed("maximum messages exceeded");
    }
    const isOver = unsynced.bytes + bytes >= limitOf(config.max_bytes) && bytes > freedBytes;
    return isOver ? storeFailed("maximum bytes exceeded") : undefined;
  }

  #unmetExpectation(message: MessageView, headers: WireText): ApiError | undefined {
    const expected = (what: string): WireText | undefined =>
      headerIn(headers, `Nats-Expected-Last-${what}`);
    const wrong = (last: number): ApiError => badRequest(10071, `wrong last sequence: ${last}`);
    const onSubject = expected("Subject-Sequence"), onStream = expected("Sequence");
    if (onSubject) {
      const filter = expected("Subject-Sequence-Subject");
      const last = this.unsynced.newestOn(
        filter ?? message.subject(),
        !!filter && hasWildcard(filter),
      );
      if (Number(onSubject) !== last) return wrong(last);
    }
    const last = this.#storage.nextOffset - 1, id = expected("Msg-Id");
    if (onStream && Number(onStream) !== last) return wrong(last);
    if (!id) return undefined;
    const lastId = this.lastId ?? this.#index.read(last)?.id ?? NO_TEXT;
    if (id === lastId || keyOf(id) === lastId) return undefined;
    return badRequest(10070, `wrong last msg ID: ${fromWire(lastId).trim()}`);
  }
}
