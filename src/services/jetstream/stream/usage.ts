import type { LogStorage } from "../../../log/log.ts";
import { type Account, ID_BYTES, type Pool, STREAM_BYTES } from "../account.ts";
import type { StreamConfig } from "./config.ts";

/** Keeps one stream's share of the account's sums up to date. */
export class Usage {
  readonly #account: Account;
  readonly #storage: LogStorage;
  /** Not set for a log of the config, which has a limit of its own. */
  readonly #pool: Pool | undefined;
  #reservedBytes = 0;
  #configBytes = 0;
  #heldBytes = 0;
  #unsyncedBytes = 0;
  #bookkeepingBytes = 0;

  constructor(account: Account, storage: LogStorage, pool: Pool | undefined) {
    this.#account = account;
    this.#storage = storage;
    this.#pool = pool;
  }

  /** What it has a claim to now, by reservation or by use. */
  get claimedBytes(): number {
    return this.#reservedBytes || this.#heldBytes;
  }

  configure(config: StreamConfig): void {
    this.#reserve(Math.max(config.max_bytes, 0));
    this.#configBytes = 2 * JSON.stringify(config).length;
    this.recount();
  }

  addUnsynced(bytes: number): void {
    this.#hold(this.#heldBytes + bytes);
    this.#unsyncedBytes += bytes;
    this.#account.unsyncedBytes += bytes;
  }

  /** Call after a commit, and after removals. */
  recount(): void {
    const { indexed, pendingBytes, idCount } = this.#storage,
      { bytes, memoryBytes } = indexed!.index;
    this.#hold(bytes + pendingBytes);
    this.#note(pendingBytes, STREAM_BYTES + this.#configBytes + memoryBytes + ID_BYTES * idCount);
  }

  close(): void {
    this.#reserve(0);
    this.#hold(0);
    this.#note(0, 0);
  }

  #reserve(bytes: number): void {
    const held = this.#heldBytes;
    this.#hold(0);
    if (this.#pool) this.#pool.reservedBytes += bytes - this.#reservedBytes;
    this.#reservedBytes = bytes;
    this.#hold(held);
  }

  #hold(bytes: number): void {
    const pool = this.#pool, change = bytes - this.#heldBytes;
    this.#heldBytes = bytes;
    if (!pool) return;
    pool.usedBytes += change;
    if (this.#reservedBytes === 0) pool.unreservedBytes += change;
  }

  #note(unsyncedBytes: number, bookkeepingBytes: number): void {
    this.#account.unsyncedBytes += unsyncedBytes - this.#unsyncedBytes;
    this.#account.bookkeepingBytes += bookkeepingBytes - this.#bookkeepingBytes;
    this.#unsyncedBytes = unsyncedBytes;
    this.#bookkeepingBytes = bookkeepingBytes;
  }
}
