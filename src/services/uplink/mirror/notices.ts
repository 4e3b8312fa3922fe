// What watchers are told of a key that goes with no marker. A mirror has no sequence to store one at.
import { composeMessage, type MessageView } from "../../../core/message/message_view.ts";
import { utf8Decoder } from "../../../core/message/text.ts";
import { headersOf, statusHeaders } from "../../jetstream/headers.ts";
import type { HostedStream } from "../../jetstream/hosted.ts";
import type { Stream } from "../../jetstream/stream/stream.ts";

const IS_MARKER = /\r\n(Nats-Marker-Reason:|KV-Operation:)/;
const OBJECT_INFO = /^\$O\.[^.]+\.M\./;

/** Call before the message is removed. Watchers hear of it if it is its key's last. */
export function tellOfRemoval(
  { stream, consumers }: HostedStream,
  offset: number,
  reason: "Purge" | "MaxAge",
): void {
  const { index } = stream;
  if (consumers.size === 0 || !index.has(offset)) return;
  if (index.subjects.countOf(index.subjectAt(offset)) > 1) return;
  const notice = noticeFor(index.read(offset), reason);
  if (notice) consumers.tell(notice, offset);
}

/** For the keys of an old copy that the new one lacks. */
export function noticesOfReplacing({ index }: Stream, next: Stream): MessageView[] {
  const { subjects } = index, kept = next.index.subjects, notices: MessageView[] = [];
  for (let id = 0; id < subjects.end; id++) {
    if (subjects.countOf(id) === 0 || kept.countOf(kept.findText(subjects.nameOf(id))) > 0) {
      continue;
    }
    const notice = noticeFor(index.read(subjects.lastOf(id)), "Purge");
    if (notice) notices.push(notice);
  }
  return notices;
}

function noticeFor(last: MessageView | undefined, reason: string): MessageView | undefined {
  if (!last) return undefined;
  const subject = last.subject();
  if (subject.startsWith("$KV.")) {
    const headers = statusHeaders("", { "KV-Operation": "PURGE", "Nats-Marker-Reason": reason });
    return IS_MARKER.test(headersOf(last)) ? undefined : composeMessage(subject, "", { headers });
  }
  if (!OBJECT_INFO.test(subject)) return undefined;
  try {
    const info = JSON.parse(utf8Decoder.decode(last.payload()));
    const gone = { ...info, deleted: true, size: 0, chunks: 0, digest: "" };
    return info.deleted ? undefined : composeMessage(subject, JSON.stringify(gone));
  } catch {
    return undefined; // No client could have read it as an object either.
  }
}
