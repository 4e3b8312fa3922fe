// The client's public interfaces.
import type { Codec } from "../core/message/batch/format.ts";
import type { RelayError } from "../core/message/errors.ts";
import type { HeaderValues, MessageHeaders } from "../core/message/headers.ts";
import type {
  AppendOptions,
  AppendResult,
  LogBatch,
  LogReader,
  PublishBatchOptions,
} from "./log_types.ts";

/** What can be published. A string is sent as UTF-8. */
export type Payload = string | Uint8Array;

/** Reads a payload straight from the read buffer. `bytes` is only valid until it returns. */
export type Decoder<T> = (bytes: Uint8Array) => T;

/** Where a client stands with its server. */
export type ClientStatus = "connected" | "reconnecting" | "closed";

/** How a client speaks TLS. The files are in PEM form, and are read at each attempt. */
export interface ClientTlsOptions {
  /** Authorities to trust beside Deno's own, or the server's self-signed certificate. */
  caFile?: string;
  /** A certificate to show. */
  certFile?: string;
  /** Its private key. The two may be one file. */
  keyFile?: string;
  /** Start TLS before the server's INFO, for a server that is set up so. */
  first?: boolean;
}

/** How a client connects, and stays connected. */
export interface ConnectOptions {
  /** Shown in the server's logs and monitoring. */
  name?: string;
  /** A shared secret. Credentials in a URL take precedence over these three. */
  token?: string;
  /** The user to log in as. */
  user?: string;
  /** That user's password. */
  password?: string;
  /** The secret seed of an nkey, which starts with SU. It signs, and is never sent. */
  nkeySeed?: string;
  /** The path of a NATS `.creds` file, with a JWT and a seed. It is read at each attempt. */
  credsFile?: string;
  /** For `tls://` and `wss://`. If it is given, `nats://` uses TLS too. */
  tls?: ClientTlsOptions;
  /** Whether the client receives its own publishes. Default true. */
  echo?: boolean;
  /** The time for one attempt, handshake included. Default 5,000. */
  connectTimeoutMs?: number;
  /** Whether to connect again after a link breaks. Default true. */
  reconnect?: boolean;
  /** The rounds over all servers after which it gives up. Default: no limit. */
  maxReconnectAttempts?: number;
  /** The first pause between rounds, which then doubles. Default 50. */
  reconnectDelayMs?: number;
  /** The longest pause between rounds. Default 2,000. */
  maxReconnectDelayMs?: number;
  /** Default 15,000. */
  pingIntervalMs?: number;
  /** The unanswered pings after which the link counts as dead. Default 2. */
  maxPingsOut?: number;
  /** The size of the outgoing buffer, past which `publish` throws. Default 32 MiB. */
  maxPendingBytes?: number;
  /** How long `close` and `drain` try to send what is pending. Default 5,000. */
  closeTimeoutMs?: number;
  /** Told of each change of status after the first connection, with its cause if it has one. */
  onStatus?: (status: ClientStatus, cause?: RelayError) => void;
  /** Gets the errors that belong to no call. By default they go to `console.error`. */
  onError?: (error: RelayError) => void;
}

/** What a message may carry beside its payload. */
export interface PublishOptions {
  /** Headers to send. */
  headers?: HeaderValues;
  /** The subject to answer on. */
  reply?: string;
}

/** A received message. It owns its data, so it may be kept. */
export interface Message<T = Uint8Array> {
  /** The subject it was published on. */
  readonly subject: string;
  /** The payload, or what `decode` made of it. */
  readonly data: T;
  /** The subject to answer on, if the sender wants an answer. */
  readonly reply: string | undefined;
  /** Its headers, if it has any. */
  readonly headers: MessageHeaders | undefined;
  /** The codec of the batch in which it reached this client, if it came compressed. */
  readonly codec: Codec | undefined;
  /** The payload as UTF-8 text. */
  text(this: Message): string;
  /** The payload parsed as JSON. */
  json<J = unknown>(this: Message): J;
  /** Publishes an answer. Throws `no_reply_subject` if the sender wants none. */
  respond(data?: Payload, options?: PublishOptions): void;
}

/** How to subscribe. */
export interface SubscribeOptions<T = Uint8Array> {
  /** A queue group: each message goes to one of its members. */
  queue?: string;
  /** The count of messages after which the subscription ends. */
  max?: number;
  /** Turns a payload into `data`. If it throws, that message alone fails. */
  decode?: Decoder<T>;
  /** Gets this subscription's errors, in place of the client's `onError`. */
  onError?: (error: RelayError) => void;
  /** Ends the subscription, with no error. */
  signal?: AbortSignal;
}

/** How to subscribe with an iterator. */
export interface MessagesOptions<T = Uint8Array> extends SubscribeOptions<T> {
  /** How many messages may wait before it ends with `slow_consumer`. Default 100,000. */
  maxPendingMessages?: number;
  /** The same limit in bytes. Default 64 MiB. */
  maxPendingBytes?: number;
}

/** An interest in a subject. It lasts across reconnections. */
export interface Subscription extends Disposable {
  /** The subject or filter. */
  readonly subject: string;
  /** Resolves when it has ended, for whatever reason. */
  readonly closed: Promise<void>;
  /** Ends it at once: the handler is not called again. */
  unsubscribe(): void;
  /** Ends it after the messages that the server has already sent. */
  drain(): Promise<void>;
}

/** A subscription to read with `for await`. Leaving the loop ends it. */
export interface MessageIterator<T = Uint8Array>
  extends Subscription, AsyncIterableIterator<Message<T>> {}

/** How to make a request. */
export interface RequestOptions<T = Uint8Array> {
  /** Headers to send. */
  headers?: HeaderValues;
  /** How long to wait for the answer. Default 5,000. */
  timeoutMs?: number;
  /** Turns the answer's payload into `data`. */
  decode?: Decoder<T>;
  /** Stops the wait, and rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** How a `withBatch` scope sends its messages. */
export interface BatchOptions {
  /** Packs them into compressed envelopes, if the server routes those. */
  compression?: Codec;
  /** Waits until a log or a JetStream stream has acknowledged them all. */
  durable?: boolean;
  /** How long to wait for each acknowledgement. Default 30,000. */
  timeoutMs?: number;
}

/** The writer of one `withBatch` scope. It fails with `batch_ended` after the scope. */
export interface Batch {
  /** Like `Client.publish`, but the message is held. */
  publish(subject: string, data?: Payload, options?: PublishOptions): void;
  /** Sends what is held. Resolves once the transport has it or, if durable, the log. */
  flush(): Promise<void>;
}

/** A connection to a Skerry relay or any NATS server. */
export interface Client extends AsyncDisposable {
  /** Where it stands now. */
  readonly status: ClientStatus;
  /** Resolves once it has closed: with the cause, unless it closed cleanly on request. */
  readonly closed: Promise<RelayError | undefined>;
  /** Resolves while the outgoing buffer has room. Await it in a loop that publishes much. */
  readonly ready: Promise<void>;
  /** The bytes in the outgoing buffer. */
  readonly pendingBytes: number;
  /** The largest message that the server takes, headers included. */
  readonly maxPayload: number;

  /** Copies a message into the outgoing buffer. It leaves before the event loop next waits. */
  publish(subject: string, data?: Payload, options?: PublishOptions): void;
  /** A round trip: resolves once the server has handled all that was sent. Default 10,000 ms. */
  flush(options?: { timeoutMs?: number }): Promise<void>;
  /**
   * Holds the scope's writes, and sends them at `batch.flush()`, at its end, or when its buffer is
   * full. It is a hint, not a transaction: if `write` throws, what it wrote is still sent.
   */
  withBatch<R>(write: (batch: Batch) => R | Promise<R>, options?: BatchOptions): Promise<R>;
  /** A stream that publishes each chunk as one message, with backpressure. */
  sink(subject: string, options?: PublishOptions): WritableStream<Payload>;

  /** Calls `handler` for each message. What it throws or rejects with goes to `onError`. */
  subscribe<T = Uint8Array>(
    subject: string,
    handler: (message: Message<T>) => unknown,
    options?: SubscribeOptions<T>,
  ): Subscription;
  /** Subscribes at once, and yields the messages in order. */
  messages<T = Uint8Array>(subject: string, options?: MessagesOptions<T>): MessageIterator<T>;
  /** Resolves with the first answer, or rejects with `timeout` or `no_responders`. */
  request<T = Uint8Array>(
    subject: string,
    data?: Payload,
    options?: RequestOptions<T>,
  ): Promise<Message<T>>;

  /** Publishes a message, and resolves with its offset once a log has synced it to disk. */
  append(subject: string, data: Payload, options?: AppendOptions): Promise<AppendResult>;
  /** Gives a reader for one of the relay's logs. */
  log(name: string): LogReader;
  /** Publishes a batch from `log.batches` as it is, without recompressing it. */
  publishBatch(batch: LogBatch, options?: PublishBatchOptions): Promise<void>;

  /** Handles the messages and answers that are on their way, and then closes. */
  drain(): Promise<void>;
  /** Sends what is pending and closes. Rejects with `connection_lost` if some could not be sent. */
  close(): Promise<void>;
}
