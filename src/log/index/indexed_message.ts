import { MessageView } from "../../core/message/message_view.ts";
import { readWire, type WireText } from "../../core/message/text.ts";
import { flagsAt, offsetAt, RECORD_HEAD_BYTES, timeAt, viewRecord } from "../format.ts";

/** A stored message. No line end follows its payload, so it must be copied to be sent. */
export class IndexedMessage extends MessageView {
  offset = 0;
  /** In the log's own time. */
  stamp = 0;
  flags = 0;
  recordStart = 0;

  /** The key of its message id, if it was stored with one. */
  get id(): WireText {
    return readWire(this.bytes, this.recordStart + RECORD_HEAD_BYTES, this.subjectStart);
  }
}

const message = new IndexedMessage();

/** The result is borrowed until the next call. */
export function viewMessage(bytes: Uint8Array, words: DataView, at: number): IndexedMessage {
  message.point(bytes, words);
  viewRecord(message, at);
  message.offset = offsetAt(words, at);
  message.stamp = timeAt(words, at);
  message.flags = flagsAt(words, at);
  message.recordStart = at;
  return message;
}
