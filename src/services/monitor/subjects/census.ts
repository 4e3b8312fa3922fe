import { expandEnvelope } from "../../../core/message/batch/expansion.ts";
import { type EnvelopeHeader, inspectEnvelope } from "../../../core/message/batch/format.ts";
import { COLUMNS, type MessageList } from "../../../core/message/message_list.ts";
import { isLiteralSubject } from "../../../core/message/subject.ts";
import { NOT_FOUND } from "../../../core/message/subject_index.ts";
import type { SubjectRule } from "../../../core/message/subject_rule.ts";
import { readWire, type WireText } from "../../../core/message/text.ts";
import type { Observer } from "../../../core/registry/registry.ts";
import type { LastValues } from "./last_values.ts";
import { MAX_SUBJECT_BYTES, SubjectTable } from "./subject_table.ts";
import type { Watches } from "./watches.ts";

const { ROW, SUBJECT_START, SUBJECT_END, FLAGS, SAME_WAY, COUNTED } = COLUMNS;
/** A full table forgets what was heard just once and not lately, and what has been gone for long. */
const FORGET_EVERY_MS = 60_000, ONE_OFF_MS = 300_000, GONE_MS = 7 * 86_400_000;

/** What is kept of the messages themselves, with `monitor.payloads`. */
export interface Payloads {
  readonly lastValues: LastValues;
  readonly watches: Watches;
}

/** Inboxes and the subjects of JetStream and the relay are mostly used once, and say nothing. */
export function isListed(subject: string): boolean {
  return subject.length <= MAX_SUBJECT_BYTES && !/^[_$]/.test(subject) && isLiteralSubject(subject);
}

/** Counts messages by subject. One on a known subject costs a lookup by its bytes, and a sum. */
export class Census implements Observer {
  /** It is replaced when subjects are forgotten, so a reader that awaits keeps the one it had. */
  table: SubjectTable;
  /** Messages whose subjects found no room. */
  unlisted = 0;

  readonly #payloads: Payloads | undefined;
  #forgotAt = -Infinity;

  constructor(maxBytes: number, payloads?: Payloads) {
    this.table = new SubjectTable(maxBytes);
    this.#payloads = payloads;
  }

  onMessage(messages: MessageList, index: number): void {
    const { rows, view } = messages, row = ROW * index;
    if ((rows[row + FLAGS] & COUNTED) !== 0) return;
    rows[row + FLAGS] |= COUNTED;
    // Rows that repeat this one's line are never looked up.
    let to = index + 1;
    for (; to < messages.count && (rows[ROW * to + FLAGS] & SAME_WAY) !== 0; to++) {
      rows[ROW * to + FLAGS] |= COUNTED;
    }
    const start = rows[row + SUBJECT_START], end = rows[row + SUBJECT_END], { table } = this;
    let id = table.index.find(view.words, start, end);
    if (id === NOT_FOUND && !table.isFull) id = this.#add(readWire(view.bytes, start, end));
    if (id === NOT_FOUND) return void (this.unlisted += table.isFull ? to - index : 0);
    table.count(id, to - index);
    if (this.#payloads === undefined) return;
    this.#payloads.lastValues.keep(id, messages, to - 1);
    this.#payloads.watches.of(table.names[id])?.takeAll(messages, index, to);
  }

  /** Its table does not say how many messages each subject has, so they get even shares. */
  onEnvelope(messages: MessageList, index: number, rule: SubjectRule | undefined): void {
    const { rows } = messages, flags = ROW * index + FLAGS;
    if ((rows[flags] & COUNTED) !== 0) return;
    for (let at = index; at < messages.count; at++) {
      if (at > index && (rows[ROW * at + FLAGS] & SAME_WAY) === 0) break;
      rows[ROW * at + FLAGS] |= COUNTED;
      const carrier = messages.at(at), envelope = carrier.payload();
      try {
        this.#countEnvelope(envelope, inspectEnvelope(envelope), rule, carrier.hasReply);
      } catch { /* The broker refuses a damaged batch, and says why. */ }
    }
  }

  /** Call it once a second or so. */
  sample(now: number): void {
    const { table } = this;
    table.settle(now);
    if (!table.isFull || now - this.#forgotAt < FORGET_EVERY_MS) return;
    this.#forgotAt = now;
    const kept = table.names.keys()
      .filter((id) => table.quietMs(id, now) < (table.hasRepeated(id) ? GONE_MS : ONE_OFF_MS))
      .toArray();
    if (kept.length === table.names.length) return;
    this.table = table.with(kept);
    this.#payloads?.lastValues.renumber(kept);
  }

  #add(subject: WireText): number {
    return isListed(subject) ? this.table.add(subject) : NOT_FOUND;
  }

  #countEnvelope(
    envelope: Uint8Array,
    header: EnvelopeHeader,
    rule: SubjectRule | undefined,
    isAllOrNone: boolean,
  ): void {
    const { table } = this, { subjects, count } = header, share = count / subjects.length;
    const allowed = subjects.map((subject) => rule?.passes(subject) ?? true);
    if (isAllOrNone && allowed.includes(false)) return;
    const watches = subjects.map((subject, i) => {
      if (!allowed[i]) return undefined;
      let id = table.find(subject);
      if (id === NOT_FOUND && !table.isFull) id = this.#add(subject);
      if (id === NOT_FOUND) return void (this.unlisted += table.isFull ? share : 0);
      table.count(id, share);
      this.#payloads?.lastValues.forget(id);
      return this.#payloads?.watches.of(subject);
    });
    // A batch is opened only for someone who is looking at one of its subjects.
    if (!watches.some(Boolean)) return;
    const expansion = expandEnvelope(envelope, header);
    expansion.forEach((message, i) => watches[i]?.take(message));
    expansion.free();
  }
}
