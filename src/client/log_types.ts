import type { Codec } from "../core/message/batch/format.ts";
import type { RelayError } from "../core/message/errors.ts";
import type { HeaderValues, MessageHeaders } from "../core/message/headers.ts";

/** The options of `client.append`. */
export interface AppendOptions {
  /** Makes a retry safe: a log stores a message once per id within its `duplicateWindow`. */
  id?: string;
  /** Headers to store with the message. */
  headers?: HeaderValues;
  /** How long to wait for the disk. Default 10 s. */
  timeoutMs?: number;
}

/** Says that a message, or a batch, has been synced to disk. */
export interface AppendResult {
  /** The log's name. If several logs store the subject, the first in the relay's options. */
  readonly log: string;
  /** The message's offset in that log. For a batch, that of its first message. */
  readonly offset: number;
  /** Whether the log already had this id, at `offset`, and so stored nothing. */
  readonly duplicate: boolean;
}

/** Where reading a log starts and ends. */
export interface LogReadOptions {
  /**
   * An offset, a time of arrival, or `"end"` for new messages only. Other text is read as
   * `skerry replay --from` reads it. Default: the oldest kept.
   */
  from?: number | Date | string;
  /** Waits for new messages at the end, also across reconnects. By default it ends there. */
  follow?: boolean;
  /** Ends the iteration quietly. */
  signal?: AbortSignal;
  /** How long to wait for each reply of the relay. Default 10 s. */
  timeoutMs?: number;
  /**
   * Is told of messages that cannot be read (damaged on disk, in a bad batch, or refused by
   * `decode`), and reading goes on after them. Without it, they end the iteration with the error.
   */
  onError?: (error: RelayError) => void;
}

/** The options of `log.replay`. */
export interface ReplayOptions<T = Uint8Array> extends LogReadOptions {
  /** Makes `data` from bytes that are only borrowed. */
  decode?: (bytes: Uint8Array) => T;
}

/** A message from a log. */
export interface LogRecord<T = Uint8Array> {
  /** Its place in the log, from 1. It never changes. */
  readonly offset: number;
  /** When the relay received it, in milliseconds since the epoch. */
  readonly time: number;
  /** The subject it was published on. */
  readonly subject: string;
  /** Its headers, if it has any. */
  readonly headers: MessageHeaders | undefined;
  /** The codec of the batch that it is stored in, if that is compressed. */
  readonly codec: Codec | undefined;
  /** The payload, or what `decode` made of it. */
  readonly data: T;
  /** The payload as UTF-8. */
  text(this: LogRecord<Uint8Array>): string;
  /** The payload as JSON. */
  json<Value = unknown>(this: LogRecord<Uint8Array>): Value;
}

/** Messages with consecutive offsets, as one envelope. */
export interface LogBatch {
  /** The offset of its first message. */
  readonly offset: number;
  /** How many messages it holds. */
  readonly count: number;
  /** When the relay received its first message, in milliseconds since the epoch. */
  readonly time: number;
  /** How it is compressed, if it is. */
  readonly codec: Codec | undefined;
  /** The subjects of its messages, each once. */
  readonly subjects: readonly string[];
  /** The envelope. One that a producer sent is here byte for byte. */
  readonly bytes: Uint8Array;
}

/** The options of `client.publishBatch`. */
export interface PublishBatchOptions {
  /** Resolves only once a log has synced the batch to disk. */
  durable?: boolean;
  /** With `durable`, makes a retry safe, as in `append`. */
  id?: string;
  /** With `durable`, how long to wait for the disk. Default 10 s. */
  timeoutMs?: number;
}

/** What a log holds now. */
export interface LogInfo {
  /** The oldest offset that has not expired. */
  readonly firstOffset: number;
  /** One past the newest offset that is on disk. */
  readonly nextOffset: number;
  /** The size of its files. */
  readonly bytes: number;
}

/** The options of `log.purge`. With none, it removes all that the log holds. */
export interface PurgeOptions {
  /** An offset or a time of arrival, from which on messages stay. Text is read as for `from`. */
  before?: number | Date | string;
  /** Removes only the messages whose subjects match this filter. */
  subject?: string;
  /** Also gives up the messages that the hub has not confirmed. */
  force?: boolean;
  /** How long to wait for the relay. Default 2 minutes. */
  timeoutMs?: number;
}

/** What a purge has removed. */
export interface PurgeResult {
  /** How many messages. */
  readonly purged: number;
  /** How many of those the hub had not confirmed. */
  readonly unconfirmed: number;
}

/**
 * Reads one of a relay's logs or streams.
 *
 * @example
 * ```ts
 * import { startRelay } from "@skerry/relay";
 *
 * const dataDir = await Deno.makeTempDir();
 * const logs = { telemetry: { subjects: ["sensor.>"] } };
 * {
 *   await using relay = await startRelay({ port: 0, dataDir, logs });
 *   await using client = await relay.connect();
 *   await client.append("sensor.a", "21.5");
 *   for await (const record of client.log("telemetry").replay()) {
 *     console.log(record.offset, record.subject, record.text());
 *   }
 * }
 * await Deno.remove(dataDir, { recursive: true });
 * ```
 */
export interface LogReader {
  /** Yields messages in order with their offsets. Those the user may not see are left out. */
  replay<T = Uint8Array>(options?: ReplayOptions<T>): AsyncGenerator<LogRecord<T>, void>;
  /** Yields batches unopened. The first may begin before `from`, since none is ever cut. */
  batches(options?: LogReadOptions): AsyncGenerator<LogBatch, void>;
  /** Gives the newest message of each subject that matches `filter`, the oldest first. */
  last(filter?: string): Promise<LogRecord[]>;
  /** Asks for the log's range of offsets and its size. */
  info(): Promise<LogInfo>;
  /** Removes messages from a log for good. The user needs the permission `$SKERRY.ADMIN.>`. */
  purge(options?: PurgeOptions): Promise<PurgeResult>;
}
