// Notices options that a call does not have. The compiler misses them in JavaScript and in JSON.
import { printable } from "../core/message/text.ts";
import { meantKey } from "../core/spelling.ts";
import type {
  AppendOptions,
  LogReadOptions,
  PublishBatchOptions,
  ReplayOptions,
} from "./log_types.ts";
import type {
  BatchOptions,
  MessagesOptions,
  PublishOptions,
  RequestOptions,
  SubscribeOptions,
} from "./types.ts";
import { warnOnce } from "./warnings.ts";

/** It takes an object so that the compiler insists on every key of `Options`. */
function keysOf<Options>(keys: Record<keyof Options, 1>): readonly string[] {
  return Object.keys(keys);
}

const PUBLISH = keysOf<PublishOptions>({ headers: 1, reply: 1 });
const SUBSCRIBE = { queue: 1, max: 1, decode: 1, onError: 1, signal: 1 } as const;
const READ = { from: 1, follow: 1, signal: 1, timeoutMs: 1, onError: 1 } as const;

const KEYS = {
  publish: PUBLISH,
  "batch.publish": PUBLISH,
  respond: PUBLISH,
  sink: PUBLISH,
  flush: ["timeoutMs"],
  withBatch: keysOf<BatchOptions>({ compression: 1, durable: 1, timeoutMs: 1 }),
  subscribe: keysOf<SubscribeOptions>(SUBSCRIBE),
  messages: keysOf<MessagesOptions>({ ...SUBSCRIBE, maxPendingMessages: 1, maxPendingBytes: 1 }),
  request: keysOf<RequestOptions>({ headers: 1, timeoutMs: 1, decode: 1, signal: 1 }),
  append: keysOf<AppendOptions>({ id: 1, headers: 1, timeoutMs: 1 }),
  publishBatch: keysOf<PublishBatchOptions>({ durable: 1, id: 1, timeoutMs: 1 }),
  replay: keysOf<ReplayOptions>({ ...READ, decode: 1 }),
  batches: keysOf<LogReadOptions>(READ),
};

/** Warns of each option that `call` is about to ignore. */
export function warnOfUnknown(call: keyof typeof KEYS, options: unknown): void {
  // The rest is apart, so that this much is inlined into a publish.
  if (options !== undefined && options !== null) inspect(call, KEYS[call], options);
}

function inspect(call: string, known: readonly string[], options: unknown): void {
  if (typeof options !== "object") return warnOfKind(call, known);
  for (const key in options) {
    if (known.includes(key)) continue;
    // Each index of a list, or of a payload in the wrong place, would be a warning of its own.
    if (Symbol.iterator in options) return warnOfKind(call, known);
    warnOfKey(call, known, key);
  }
}

function warnOfKind(call: string, known: readonly string[]): void {
  warnOnce(
    call,
    () => `${call} ignores its last argument. Give an object with any of ${known.join(", ")}`,
  );
}

function warnOfKey(call: string, known: readonly string[], key: string): void {
  warnOnce(`${call} ${key}`, () => {
    const meant = meantKey(key, known);
    const remedy = meant ? `Did you mean "${meant}"?` : `It takes ${known.join(", ")}`;
    return `${call} ignores the unknown option "${printable(key)}". ${remedy}`;
  });
}
