// The headers by which a JetStream publisher steers its publish.
import { RelayError } from "../../core/message/errors.ts";
import type { MessageView } from "../../core/message/message_view.ts";
import { fromWire, readWire, type WireText } from "../../core/message/text.ts";

const ID = /\r\nNats-Msg-Id:[ \t]*([^\r\n]*)/;
const EXPECTATIONS = /\r\nNats-Expected-([\w-]{1,64}):[ \t]*([^\r\n]*)/g;
const CR_LF_NA = 0x614e0a0d, LF_NAT = 0x74614e0a, NATS = 0x7374614e, ATS_DASH = 0x2d737461;

export interface PublishHeaders {
  readonly id?: WireText;
  /** The whole block, if it may have a header that begins with `Nats-`. */
  readonly text?: WireText;
}

const NONE: PublishHeaders = {};

export function readPublishHeaders(message: MessageView): PublishHeaders {
  if (!hasNatsHeader(message)) return NONE;
  const text = readWire(message.bytes, message.headerStart, message.payloadStart);
  return { id: (ID.exec(text)?.[1] || undefined) as WireText | undefined, text };
}

/** Why the logs of the config, which would store a message, cannot do as its headers ask. */
export function objectionOf(
  text: WireText,
  logs: readonly { name: string }[],
): RelayError | undefined {
  if (!text.includes("\r\nNats-Expected-")) return undefined;
  for (const [, what, value] of text.matchAll(EXPECTATIONS)) {
    if (what !== "Stream") return invalid(`A log cannot judge Nats-Expected-${what}: leave it out`);
    if (!logs.some((log) => log.name === value)) {
      const expected = fromWire(value.slice(0, 64) as WireText);
      const why = `Nats-Expected-Stream is "${expected}", but log "${logs[0].name}" stores this`;
      return invalid(`${why}: name that log, or leave the header out`);
    }
  }
  return undefined;
}

/** Most headers are the application's own, and are not worth a string. */
function hasNatsHeader({ words, headerStart, payloadStart }: MessageView): boolean {
  // Any four-byte step over "\r\nNats-" meets one of these words.
  for (let at = headerStart; at + 4 <= payloadStart; at += 4) {
    const word = words.getInt32(at, true);
    if (word === CR_LF_NA || word === LF_NAT || word === NATS || word === ATS_DASH) return true;
  }
  return false;
}

function invalid(message: string): RelayError {
  return new RelayError("invalid_header", message);
}
