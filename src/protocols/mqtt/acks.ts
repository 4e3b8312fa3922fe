import type { RelayError } from "../../core/message/errors.ts";
import type { WireText } from "../../core/message/text.ts";
import type { Confirmation } from "../../core/registry/origin.ts";
import { REASON } from "./wire/codes.ts";

const REASON_OF: Partial<Record<RelayError["code"], number>> = {
  log_full: REASON.QUOTA_EXCEEDED,
  payload_too_large: REASON.QUOTA_EXCEEDED,
  invalid_subject: REASON.BAD_TOPIC,
  invalid_header: REASON.IMPLEMENTATION_SPECIFIC,
};

/** The connection whose acknowledgements wait in line. */
interface Line {
  flushAcks(): void;
  /** Called at once, while the refusal may have long to wait for its turn. */
  onStoreRefused(): void;
}

/** The acknowledgements of some packets in a row, which wait for whoever stores their messages. */
export class Acks implements Confirmation {
  readonly type: number;
  /** Their packet ids are the first `count` of these. */
  ids: ArrayLike<number> = [];
  count = 0;
  id: WireText | undefined = undefined;
  /** By their places, the reasons of those that did not simply succeed. */
  reasons: Map<number, number> | undefined = undefined;
  /** Set if a store refused one, or all. */
  error: RelayError | undefined = undefined;
  next: Acks | undefined = undefined;
  /** Called before they are sent, even if their connection has gone. */
  onSettled: (() => void) | undefined = undefined;

  readonly #line: Line;
  #hasAllFailed = false;
  #ready: PromiseWithResolvers<void> | undefined;
  /** One for each store still to sync, and one for the connection until it has been to them all. */
  #awaited = 1;

  constructor(line: Line, type: number) {
    this.#line = line;
    this.type = type;
  }

  /** Whether no store is still to answer. */
  get isReady(): boolean {
    return this.#awaited === 0;
  }

  get isAwaitingStores(): boolean {
    return this.#awaited > 1;
  }

  whenReady(): Promise<void> {
    return (this.#ready ??= Promise.withResolvers()).promise;
  }

  reasonAt(place: number): number {
    return this.reasons?.get(place) ?? (this.#hasAllFailed ? REASON.UNSPECIFIED : REASON.SUCCESS);
  }

  setReason(place: number, reason: number): void {
    (this.reasons ??= new Map()).set(place, reason);
  }

  expect(): void {
    this.#awaited++;
  }

  fail(error: RelayError, index?: number): void {
    this.error = error;
    if (index === undefined) this.#hasAllFailed = true;
    else this.setReason(index, REASON_OF[error.code] ?? REASON.UNSPECIFIED);
    this.#line.onStoreRefused();
  }

  settle(): void {
    if (--this.#awaited > 0) return;
    this.onSettled?.();
    this.#ready?.resolve();
    this.#line.flushAcks();
  }
}
