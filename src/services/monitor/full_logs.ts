import type { Source, Stats } from "./source.ts";

/** More than a record adds to its message. */
const FRAMING_BYTES = 128 << 10;

export interface FullLog {
  readonly maxBytes: number;
  readonly isForwarded: boolean;
  /** What it held at its last refusal. */
  readonly heldBytes: number;
}

/** A log is full from when it turns a message away near its limit, until it holds less or has a new limit. */
export class FullLogs {
  readonly #refused = new Map<string, number>();
  readonly #full = new Map<string, FullLog>();

  update({ logs = {}, forward }: Stats, source: Source): ReadonlyMap<string, FullLog> {
    for (const [name, { refused, bytes, pendingBytes }] of Object.entries(logs)) {
      const terms = source.logs?.()?.[name], full = this.#full.get(name);
      const hasRefused = refused > (this.#refused.get(name) ?? 0);
      this.#refused.set(name, refused);
      if (terms?.whenFull !== "refuse") {
        this.#full.delete(name);
        continue;
      }
      const { maxBytes } = terms, backlogBytes = forward?.[name]?.backlogBytes;
      const heldBytes = (backlogBytes ?? bytes) + pendingBytes;
      // A message that is too large, or a slow disk, is refused at any level.
      const largest = Math.min(maxBytes / 2, source.identity().limits.maxPayload + FRAMING_BYTES);
      if (hasRefused && heldBytes + largest >= maxBytes) {
        this.#full.set(name, { maxBytes, heldBytes, isForwarded: backlogBytes !== undefined });
      } else if (full && (heldBytes < full.heldBytes || maxBytes !== full.maxBytes)) {
        this.#full.delete(name);
      }
    }
    return this.#full;
  }
}
