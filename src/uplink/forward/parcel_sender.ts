import type { WireText } from "../../protocol/text.ts";
import type { Backlog, Chunk } from "./backlog.ts";
import { type Entry, NO_BYTES } from "./entry.ts";
import type { StreamSender } from "./stream_sender.ts";
import { ParcelBuilder } from "./parcel_builder.ts";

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
  delivered(messages: number): void;
}

/**
 * Sends a backlog as parcels, for the length of one session. Only one is ever under way, so they
 * reach the hub in order, and `skerry unpack` can tell a repeat by its offsets alone.
 */
export class ParcelSender {
  readonly #backlog: Backlog;
  readonly #sender: StreamSender;
  #targetBytes = MIN_TARGET_BYTES;
  #quickestMs = Infinity;

  constructor(backlog: Backlog, sender: StreamSender) {
    this.#backlog = backlog;
    this.#sender = sender;
  }

  async send(chunk: Chunk, route: ParcelRoute): Promise<void> {
    const canHold = (entry: Entry): boolean => ParcelBuilder.canHold(entry, route.maxBytes);
    let builder = new ParcelBuilder(this.#targetBytes, route.maxBytes);
    for (const entry of this.#backlog.entriesOf(chunk, canHold)) {
      if (entry.defect || !canHold(entry)) {
        await route.setAside(entry, entry.defect ?? "it is larger than the hub takes");
      } else if (!builder.add(entry)) {
        this.#adapt(await this.#post(builder, route));
        builder = new ParcelBuilder(this.#targetBytes, route.maxBytes);
        builder.add(entry);
      }
    }
    if (builder.count > 0) await this.#post(builder, route);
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
