import type { WireText } from "../../../core/message/text.ts";
import type { Wish } from "../wire/requests.ts";
import { readFilter } from "../wire/topic.ts";
import { EVENT, type Event } from "./events.ts";
import type { Journal } from "./journal.ts";
import type { Ledger } from "./ledger.ts";
import { unpack } from "./packed.ts";
import { Session } from "./session.ts";
import type { Sessions } from "./sessions.ts";
import type { Kept } from "./store.ts";

interface Found {
  readonly session: Session;
  readonly wishes: Map<WireText, Wish & { isOwed: boolean }>;
}

/** Fills `sessions` from its journal. All their clients are then away. */
export async function restore(sessions: Sessions, journal: Journal): Promise<void> {
  const restorer = new Restorer(sessions);
  await journal.replay(sessions, (event) => restorer.apply(event));
  for (const { session, wishes } of restorer.found.values()) {
    // The client has since finished these exchanges, and will use their ids for new messages.
    const finished = journal.isRestored ? session.received?.keys() : undefined;
    for (const id of finished ?? []) session.forget(id);
    session.park(wishes.values());
    session.expiryS = sessions.store.allowedExpiry(session.expiryS);
    for (const wish of wishes.values()) if (wish.isOwed) session.owe(wish, sessions.retained);
    if (session.leftAt > 0) continue;
    session.leftAt = journal.now();
    session.recordTerms();
  }
  if (journal.isRestored) await journal.endRestore();
}

/** Events that come before a session is restated find none, and are passed over. */
class Restorer {
  readonly found = new Map<number, Found>();
  readonly #sessions: Sessions;
  readonly #kept = new Map<number, Kept>();

  constructor(sessions: Sessions) {
    this.#sessions = sessions;
  }

  apply({ kind, numbers, text }: Event): void {
    const { retained, store } = this.#sessions, [key, ...rest] = numbers;
    if (kind === EVENT.RETAIN) {
      retained.set(unpack(text).messages.at(0).subject(), text, numbers[1], numbers[0]);
    } else if (kind === EVENT.UNRETAIN) retained.delete(text);
    else if (kind === EVENT.MESSAGES) {
      const [id, count, time] = numbers, { generation } = store;
      this.#kept.getOrInsert(id, { id, packed: text, count, time, holders: 0, generation });
      store.lastId = Math.max(store.lastId, id);
    } else if (kind === EVENT.OPEN) this.#open(key, rest, text);
    else if (this.found.has(key)) this.#change(this.found.get(key)!, kind, rest, text);
  }

  #open(key: number, [receivedCount, first]: number[], clientId: WireText): void {
    const sessions = this.#sessions, old = sessions.byClientId.get(clientId);
    if (old) this.#forget(old);
    const session = sessions.add(new Session(sessions.store, clientId, key));
    session.receivedCount = receivedCount;
    if (first > 0) session.openQueue().ledger.startAt(first);
    this.found.set(key, { session, wishes: new Map() });
  }

  #forget(session: Session): void {
    // What it held was counted as lost when it ended, or is restated.
    session.queue?.ledger.advance(Infinity);
    session.end();
    this.#sessions.remove(session);
    this.found.delete(session.key);
  }

  #change({ session, wishes }: Found, kind: number, numbers: number[], text: WireText): void {
    if (kind === EVENT.END) this.#forget(session);
    else if (kind === EVENT.TERMS) {
      const [expiryS, leftAt, flags, delayS] = numbers;
      Object.assign(session, { expiryS, leftAt });
      this.#sessions.setWill(session, text ? { packed: text, flags, delayS } : undefined);
    } else if (kind === EVENT.SUBSCRIBE) {
      const [options, identifier, isOwed] = numbers, filter = readFilter(text);
      wishes.set(text, { text, filter, options, identifier, isOwed: isOwed === 1 });
    } else if (kind === EVENT.UNSUBSCRIBE) wishes.delete(text);
    else if (kind === EVENT.RECEIVE) session.receive(numbers[0], numbers[1]);
    else if (kind === EVENT.FORGET) session.forget(numbers[0]);
    else this.#changeLedger(session.openQueue().ledger, kind, numbers);
  }

  #changeLedger(ledger: Ledger, kind: number, [sequence, ...rest]: number[]): void {
    if (kind === EVENT.OWE) {
      const [id, flags, identifier] = rest, kept = this.#kept.get(id);
      // What a damaged record or a failed write has left out counts as settled.
      for (; kept && ledger.end < sequence; ledger.end++) ledger.settle(ledger.end);
      if (kept && sequence === ledger.end) ledger.add(kept, flags, identifier);
    } else if (kind === EVENT.PROGRESS) {
      ledger.advance(sequence);
      ledger.unseen = Math.min(rest[0], ledger.end);
    } else if (sequence >= ledger.floor && sequence < ledger.end) {
      if (kind === EVENT.SETTLE) ledger.settle(sequence);
      else (ledger.released ??= new Set()).add(sequence);
    }
  }
}
