import type { RelayError } from "../../../core/message/errors.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import { toWire, type WireText } from "../../../core/message/text.ts";
import type { Cursor } from "../../../log/index/cursor.ts";
import type { CommitWatcher } from "../../../log/types.ts";
import { headerIn, headersOf, rewritten } from "../headers.ts";
import { compileTransform, type Transform } from "../transform.ts";
import { cursorNameOf, keyOf, type SourceConfig, transformsOf } from "./config.ts";
import { NO_ROOM } from "./intake.ts";
import type { Stream } from "./stream.ts";

const SOURCE_HEADER = "Nats-Stream-Source";
const NOT_COPIED = /\r\nNats-Expected-[^\r]*/g,
  NOT_SOURCED = /\r\nNats-(Expected-|Stream-Source:)[^\r]*/g;

/** Stores another stream's messages in a mirror, or in a stream that has it as a source, once each. */
export class Copier implements CommitWatcher {
  readonly stream: Stream;
  /** It is past the copies that are synced. Its `about` tells the origin from a namesake. */
  cursor: Cursor | undefined;
  /** Called with the origin's offset of each copy that has been synced. */
  onSynced: ((offset: number) => void) | undefined = undefined;
  /** Called when the copies that were not synced are lost. */
  onFailed: ((error: RelayError) => void) | undefined = undefined;

  readonly #name: string;
  readonly #isMirror: boolean;
  readonly #transforms: Transform[];
  /** What `Nats-Stream-Source` says before and after the sequence. */
  readonly #label: [WireText, WireText];
  /** For each copy that is not synced: its offset in the origin, and the one here that must be. */
  #unsynced: [theirs: number, ours: number][] = [];

  constructor(stream: Stream, source: SourceConfig) {
    const [name, ...rest] = keyOf(source), all = transformsOf(source);
    this.stream = stream;
    this.#name = cursorNameOf(stream.config, source);
    this.#isMirror = stream.config.mirror !== undefined;
    this.#transforms = all.some(({ dest }) => dest)
      ? all.map(({ src, dest }) => compileTransform(src, dest))
      : [];
    this.#label = [toWire(`${name} `), toWire(` ${rest.join(" ")}`)];
    this.cursor = stream.journal.cursors.get(this.#name);
    stream.writers.add(this);
    if (this.cursor && !this.#isMirror) this.#findLastCopy(this.cursor);
  }

  /** The origin's offset up to which nothing is left to copy. */
  get position(): number {
    const mirrored = this.#isMirror ? this.stream.storage.nextOffset - 1 : 0;
    return Math.max(this.#unsynced.at(-1)?.[0] ?? this.cursor?.delivered ?? 0, mirrored);
  }

  get unsynced(): number {
    return this.#unsynced.length;
  }

  /** Starts on another origin, after its offset `passed`. Sync the journal before the first copy. */
  begin(about: unknown, passed: number): void {
    this.cursor = this.stream.journal.addCursor(this.#name, about, passed);
    this.forgetUnsynced();
  }

  forgetUnsynced(): void {
    this.#unsynced = [];
  }

  /** `time` is a date. False if there is no room for it now. */
  take(message: MessageView, offset: number, time: number): boolean {
    const { intake, storage } = this.stream, place = this.#isMirror ? { offset, time } : undefined;
    if (intake!.takeCopy(this.#copyOf(message, offset), place) === NO_ROOM) return false;
    this.#unsynced.push([offset, storage.nextOffset - 1]);
    if (storage.pendingBytes === 0) this.committed(storage.lastOffset);
    return true;
  }

  committed(lastOffset: number): void {
    const end = this.#unsynced.findLastIndex(([, ours]) => ours <= lastOffset) + 1;
    for (const [theirs] of this.#unsynced.splice(0, end)) {
      this.cursor!.pass(theirs);
      this.onSynced?.(theirs);
    }
  }

  failed(error: RelayError): void {
    this.forgetUnsynced();
    this.onFailed?.(error);
  }

  /** Only once its stream has settled, or it forgets its last copies. */
  close(): void {
    this.stream.writers.delete(this);
  }

  #copyOf(message: MessageView, offset: number): MessageView {
    const transforms = this.#transforms, [before, after] = this.#label;
    if (this.#isMirror && message.headerSize === 0 && transforms.length === 0) return message;
    const name = message.subject();
    const subject = transforms.values().map((each) => each(name)).find(Boolean);
    return rewritten(
      message,
      this.#isMirror
        ? { subject, without: NOT_COPIED }
        : { subject, without: NOT_SOURCED, adding: { [SOURCE_HEADER]: before + offset + after } },
    );
  }

  /** After a crash, the copies may be ahead of the cursor. */
  #findLastCopy(cursor: Cursor): void {
    const { index, journal } = this.stream, [before, after] = this.#label;
    for (let offset = journal.handledUpTo; (offset = index.next(offset + 1)) > 0;) {
      const message = index.read(offset),
        label = message && headerIn(headersOf(message), SOURCE_HEADER);
      if (!label?.startsWith(before) || !label.endsWith(after)) continue;
      cursor.skipTo(Number(label.slice(before.length, -after.length)) || 0);
    }
  }
}
