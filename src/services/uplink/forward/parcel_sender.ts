import { Packer } from "../../../core/message/batch/packer.ts";
import type { WireText } from "../../../core/message/text.ts";
import type { Backlog, Chunk } from "./backlog.ts";
import { type Entry, NO_BYTES } from "./entry.ts";
import { ParcelBuilder } from "./parcel_builder.ts";
import { LARGE_BYTES, type SlowUploads } from "./slow_uploads.ts";
import type { StreamSender } from "./stream_sender.ts";

const MIN_TARGET_BYTES = 2 << 10;
const MAX_TARGET_BYTES = 256 << 10;
/**
 * Live traffic waits behind a parcel, so its size follows the time that it takes to cross. These
 * count from the quickest one, or a distant hub would pass for a slow link.
 */
const GROW_BELOW_MS = 400;
const SHRINK_ABOVE_MS = 1500;

interface ParcelRoute {
  readonly subject: WireText;
  /** The largest parcel that the hub takes. */
  readonly maxBytes: number;
  setAside(entry: Entry, reason: string): Promise<void>;
  /** Sends a message that is too large for a parcel. */
  sendPlain(entry: Entry): Promise<void>;
  delivered(messages: number): void;
}

/**
 * Sends a backlog as parcels, until the first failure. Only one is ever under way, so they
 * reach the hub in order, and `skerry unpack` can tell a repeat by its offsets alone.
 */
export class ParcelSender {
  readonly #backlog: Backlog;
  readonly #sender: StreamSender;
  readonly #slow: SlowUploads;
  /** Each builder leaves it empty, so all share its buffer. */
  readonly #packer = new Packer();
  #targetBytes = MIN_TARGET_BYTES;
  #quickestMs = Infinity;

  constructor(backlog: Backlog, sender: StreamSender, slow: SlowUploads) {
    this.#slow = slow;
    this.#backlog = backlog;
    this.#sender = sender;
  }

  async send(chunk: Chunk, route: ParcelRoute): Promise<void> {
    const canHold = (entry: Entry): boolean => ParcelBuilder.canHold(entry, route.maxBytes);
    const isSplit = ({ offset }: Entry): boolean => offset <= this.#slow.splitUpTo;
    const newBuilder = (first: Entry): ParcelBuilder =>
      new ParcelBuilder(
        isSplit(first) ? MIN_TARGET_BYTES : this.#targetBytes,
        route.maxBytes,
        this.#packer,
      );
    let builder: ParcelBuilder | undefined;
    const post = async (): Promise<number> => {
      const full = builder;
      builder = undefined;
      return full ? await this.#post(full, route) : 0;
    };
    for (const entry of this.#backlog.entriesOf(chunk, (each) => canHold(each) && !isSplit(each))) {
      const defect = entry.defect ?? this.#slow.objection(entry);
      if (defect) await route.setAside(entry, defect);
      else if (!canHold(entry)) {
        await post();
        await route.sendPlain(entry);
      } else {
        const goesAlone = isSplit(entry) &&
          entry.headers.length + entry.payload.length >= LARGE_BYTES;
        if (goesAlone) await post();
        if (!builder?.add(entry)) {
          if (builder) this.#adapt(await post());
          (builder = newBuilder(entry)).add(entry);
        }
        if (goesAlone) await post();
      }
    }
    await post();
  }

  /** Resolves with the time that it took. */
  async #post(builder: ParcelBuilder, route: ParcelRoute): Promise<number> {
    const { offset, last, bytes } = builder.build(), started = performance.now();
    const { subject } = route;
    await this.#sender.send([{ offset, last, subject, headers: NO_BYTES, payload: bytes }]);
    route.delivered(builder.count);
    return performance.now() - started;
  }

  #adapt(tookMs: number): void {
    this.#quickestMs = Math.min(this.#quickestMs, tookMs);
    const extraMs = tookMs - this.#quickestMs;
    const factor = extraMs < GROW_BELOW_MS ? 2 : extraMs > SHRINK_ABOVE_MS ? 0.5 : 1;
    const wanted = factor * this.#targetBytes;
    this.#targetBytes = Math.min(Math.max(wanted, MIN_TARGET_BYTES), MAX_TARGET_BYTES);
  }
}
