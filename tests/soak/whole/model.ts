// Who is owed what. It knows only what the clients sent, were told and were given.
import { textOf } from "../ledger.ts";

/** One writer's messages, numbered from 0. Those below `acknowledged` have been confirmed. */
export class Flow {
  acknowledged = 0;
  sent = 0;
  /** Not promised after all, like those acknowledged after the backup that was restored. */
  forgiven = new Set();
  /** Under way at a restore, which forgets their ids. */
  repeatable = new Set();

  /** Without `hasIds`, nothing can tell a retry from a new message. */
  constructor(subject, hasIds = true) {
    Object.assign(this, { subject, hasIds });
  }

  /** The numbers to send: those still unconfirmed, or else `count` new ones. */
  pending(count = 1) {
    if (this.sent === this.acknowledged) this.sent += count;
    return Array.from({ length: this.sent - this.acknowledged }, (_, i) => this.acknowledged + i);
  }

  confirm() {
    this.acknowledged = this.sent;
  }

  /** The relay has gone back to a backup that began when `floor` messages were acknowledged. */
  rewind(floor) {
    for (let n = floor; n < this.sent; n++) this.forgiven.add(n);
    for (let n = this.acknowledged; n < this.sent; n++) this.repeatable.add(n);
  }
}

/** What one reader has been given of some flows. By default it is owed each once, and in order. */
export class Account {
  #views;

  constructor(ledger, name, flows, { isOnce = true, isOrdered = true } = {}) {
    Object.assign(this, { ledger, name, isOnce, isOrdered });
    const viewOf = (flow) => ({ flow, seen: new Set(), excused: new Set(), top: -1, checked: 0 });
    this.#views = new Map(flows.map((flow) => [flow.subject, viewOf(flow)]));
  }

  read(subject, text) {
    const number = parseInt(text);
    this.#expect(text === textOf(number), "A changed message", subject, number);
    this.see(subject, number);
  }

  see(subject, number) {
    const view = this.#views.get(subject);
    if (!(number < view?.flow.sent)) return this.#expect(false, "An invention", subject, number);
    const { flow, seen } = view, isExcused = view.excused.has(number) || number >= view.riskFrom;
    if (seen.has(number)) {
      const mayRepeat = !this.isOnce || !flow.hasIds || flow.repeatable.has(number);
      return this.#expect(mayRepeat || isExcused, "A duplicate", subject, number);
    }
    const isInTurn = !this.isOrdered || number > view.top || isExcused;
    this.#expect(isInTurn, "Disorder", subject, number);
    seen.add(number);
    view.top = Math.max(view.top, number);
    this.ledger.count(this.name);
  }

  newest(subject) {
    return this.#views.get(subject).top;
  }

  has(subject, number) {
    return this.#views.get(subject).seen.has(number);
  }

  /** Lets the messages from the newest seen be missing or come again, until its result is called. */
  mark() {
    const tops = [...this.#views.values()].map((view) => [view, view.riskFrom = view.top]);
    return () => {
      for (const [view, top] of tops) {
        for (let n = top; n < view.flow.sent; n++) view.excused.add(n);
        view.riskFrom = undefined;
      }
    };
  }

  /** Names the first message below `countOf(flow)` that is still owed, if there is one. */
  owed(countOf) {
    for (const view of this.#views.values()) {
      const { flow, seen, excused } = view;
      for (; view.checked < countOf(flow); view.checked++) {
        const n = view.checked;
        if (!seen.has(n) && !excused.has(n) && !flow.forgiven.has(n)) {
          return `${this.name}: message ${n} of ${flow.subject}`;
        }
      }
    }
  }

  #expect(condition, fault, subject, number) {
    this.ledger.expect(condition, `${fault} in ${this.name}: message ${number} of ${subject}`);
  }
}

/** Message `n` of a flow of values goes to the key `n % KEYS`. */
export const KEYS = 20;

/** Whether `text` is what the key of message `next` may hold just before that is written. */
export function isLatest(flow, next, text) {
  const allowed = [textOf(next)];
  let number = next - KEYS;
  for (; flow.forgiven.has(number); number -= KEYS) allowed.push(textOf(number));
  return [...allowed, number < 0 ? undefined : textOf(number)].includes(text);
}
