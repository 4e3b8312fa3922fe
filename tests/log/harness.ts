import { expandEnvelope } from "../../src/core/message/batch/expansion.ts";
import { inspectEnvelope } from "../../src/core/message/batch/format.ts";
import { Packer } from "../../src/core/message/batch/packer.ts";
import { composeMessage } from "../../src/core/message/message_view.ts";
import { utf8Decoder } from "../../src/core/message/text.ts";
import { openStore } from "../../src/log/store.ts";
import { assert } from "../support/assert.ts";

export const FOLDER = "/data/logs/main";

/** Opens one log, on a clock that moves only when the test sets `clock.time`. `clock.setBy` moves its date alone. */
export async function open(disk, settings = {}, { clock = { time: 1000 }, path = "/data" } = {}) {
  const entries = [];
  const note = (message, fields) => entries.push({ message, ...fields });
  const store = await openStore(path, { main: { maxBytes: 1 << 30, ...settings } }, {
    logger: { info: note, warn: note, error: note },
    disk,
    clock: {
      wall: () => clock.time + (clock.setBy ?? 0),
      elapsed: () => clock.time,
      boot: () => clock.hidesUptime ? undefined : { id: "boot", uptimeMs: clock.time },
    },
  });
  const log = store.logs.get("main");
  const put = (subject, text, id?) => log.append(composeMessage(subject, text), 0, id);
  return {
    log,
    clock,
    put,
    logged: (words) => entries.filter((entry) => entry.message.includes(words)),
    /** `messages` are pairs of subject and text. */
    putBatch: (messages, id?) => log.appendEnvelope(carrierOf(messages), messages.length, 0, id),
    /** Appends `count` messages that each spell their own offset, and waits for their sync. */
    async fill(count, subjectOf = (_offset) => "s") {
      const first = log.lastOffset + 1;
      for (let at = first; at < first + count; at++) assert(put(subjectOf(at), textOf(at)) === at);
      await log.waitFor(first + count - 1);
    },
    close: () => store.close(),
    [Symbol.asyncDispose]: () => store.close(),
  };
}

export const textOf = (offset) => `message ${String(offset).padStart(7, "0")}`;
/** Of each record that `fill` writes on the subject "s". */
export const RECORD_BYTES = 50;

export function carrierOf(messages, codec = "zstd") {
  const packer = new Packer();
  for (const [subject, text] of messages) packer.add(subject, text);
  return composeMessage("$SKERRY.BATCH", packer.pack(codec));
}

/** Every message from `from` on, with envelopes opened, and the damage on the way. */
export async function readAll(log, from = log.firstOffset, maxBytes = 1 << 20) {
  const messages = [], damaged = [];
  while (from <= log.lastOffset) {
    const result = await log.read(from, maxBytes);
    assert(result.next > from, "a read must make progress");
    for (const record of result.records) messages.push(...messagesOf(record));
    damaged.push(...result.damaged);
    from = result.next;
  }
  return { messages, damaged, offsets: messages.map((message) => message.offset) };
}

export function messagesOf({ offset, subject, payload, isEnvelope }) {
  if (!isEnvelope) return [{ offset, subject, text: utf8Decoder.decode(payload) }];
  const messages = [];
  expandEnvelope(payload, inspectEnvelope(payload)).forEach((message) => {
    const text = utf8Decoder.decode(message.payload());
    messages.push({ offset: offset++, subject: message.subject(), text });
  });
  return messages;
}

export const range = (first, last) => Array.from({ length: last - first + 1 }, (_, i) => first + i);

/** Resolves with the error of the next failed commit. */
export function nextFailure(log) {
  return new Promise((resolve) => {
    const stop = log.watch({ committed() {}, failed: (error) => (stop(), resolve(error)) });
  });
}

/** Holds up each `operation` until `open` is called. `reached` resolves at the first. */
export function gate(disk, operation) {
  const reached = Promise.withResolvers(), opened = Promise.withResolvers();
  disk.before = (name) => name === operation ? (reached.resolve(), opened.promise) : undefined;
  return { reached: reached.promise, open: opened.resolve };
}

export function seeded(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  return () => {
    state = Math.imul(state, 1664525) + 1013904223 | 0;
    return (Math.imul(state ^ state >>> 15, 0x85ebca6b) >>> 0) / 2 ** 32;
  };
}

export async function temporaryDirectory() {
  const path = await Deno.makeTempDir({ prefix: "skerry-storage-" });
  return { path, [Symbol.asyncDispose]: () => Deno.remove(path, { recursive: true }) };
}
