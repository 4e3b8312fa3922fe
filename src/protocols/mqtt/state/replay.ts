import type { Run } from "../../../core/message/message_list.ts";
import type { WireText } from "../../../core/message/text.ts";
import { INTERNAL, type Origin } from "../../../core/registry/origin.ts";
import { yieldToEventLoop } from "../../../core/time/waiting.ts";
import type { Manner, Outlet } from "../outlet.ts";
import { RETAIN } from "../wire/codes.ts";
import type { Wish } from "../wire/requests.ts";
import type { Level, Retained } from "./retained.ts";
import type { Store } from "./store.ts";

/** After this many levels of the tree, matching or not, others get their turn. */
const STEP_LEVELS = 1000;

interface Due {
  readonly wish: Wish;
  readonly levels: Iterator<Level | null>;
  /** What has been retained since this count of changes has reached it as any message. */
  changes: number;
}

interface Receiver {
  readonly store: Store;
  readonly outlet: Outlet | undefined;
  /** Whether its queue must shrink before it is given more. */
  readonly isBusy: boolean;
  take(run: Run, manner: Manner, origin: Origin): void;
  onReplayed(wish: Wish): void;
}

/** Sends new subscriptions their retained messages, no faster than the client takes them. */
export class Replay {
  readonly #receiver: Receiver;
  readonly #retained: Retained;
  readonly #due = new Map<WireText, Due>();
  #awaited: Outlet | undefined;

  constructor(receiver: Receiver, retained: Retained) {
    this.#receiver = receiver;
    this.#retained = retained;
  }

  get isDone(): boolean {
    return this.#due.size === 0;
  }

  has(text: WireText): boolean {
    return this.#due.has(text);
  }

  /** Call it as the subscription begins, since it gets what is retained later as any message. */
  add(wish: Wish): void {
    const retained = this.#retained, { changes } = retained;
    this.#due.set(wish.text, { wish, levels: retained.matching(wish.filter), changes });
  }

  /** For a client that is back, and has not had all that was published meanwhile. */
  includeLater(): void {
    for (const due of this.#due.values()) due.changes = this.#retained.changes;
  }

  cancel(text: WireText): void {
    this.#due.delete(text);
  }

  run(): void {
    const receiver = this.#receiver, { outlet, store } = receiver;
    let steps = 0;
    if (!outlet || this.#awaited === outlet) return;
    for (const { wish, levels, changes } of this.#due.values()) {
      for (;;) {
        if (receiver.outlet !== outlet || receiver.isBusy) return;
        if (!outlet.hasRoom) return this.#await(outlet, outlet.link.roomForAnswer());
        if (++steps > STEP_LEVELS) {
          return this.#await(outlet, store.journal?.congestion ?? yieldToEventLoop());
        }
        const { done, value: level } = levels.next();
        if (done) break;
        if (level && level.change <= changes) this.#send(outlet, level, wish);
      }
      this.#due.delete(wish.text);
      receiver.onReplayed(wish);
    }
  }

  #send({ link }: Outlet, level: Level, { options, identifier }: Wish): void {
    const receiver = this.#receiver, run = this.#retained.read(level);
    if (!run || link.user.subscribe?.passesMessage(run.messages.at(0)) === false) return;
    const flags = Math.min(level.qos, options & 3) << 1 | RETAIN;
    receiver.take(run, { flags, identifier, ageMs: receiver.store.now() - level.time }, INTERNAL);
  }

  #await(outlet: Outlet, promise: Promise<unknown>): void {
    this.#awaited = outlet;
    promise.then((outcome) => {
      if (this.#awaited === outlet) this.#awaited = undefined;
      if (outcome !== false) this.run();
    });
  }
}
