import { ProtocolError } from "../protocol/errors.ts";
import type { MessageView } from "../protocol/message_view.ts";
import { isValidFilter } from "../protocol/subject.ts";
import { NO_TEXT, type WireText } from "../protocol/text.ts";
import { ClientSubscription } from "./client_subscription.ts";
import type { Connection } from "./connection.ts";
import { violation } from "./permissions.ts";

const DOT = 46;

/** One connection's subscriptions by sid, and the SUB and UNSUB that change them. */
export class SubscriptionTable {
  readonly #connection: Connection;
  readonly #bySid = new Map<WireText, ClientSubscription>();
  #inbox: ClientSubscription | undefined;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  get size(): number {
    return this.#bySid.size;
  }

  values(): Iterable<ClientSubscription> {
    return this.#bySid.values();
  }

  onSub(argument: WireText): void {
    const connection = this.#connection, { registry, limits } = connection.server;
    const fields = splitFields("SUB", argument, 2, 3);
    const filter = fields[0], sid = fields.at(-1)!, queue = fields.length > 2 ? fields[1] : NO_TEXT;
    if (this.#bySid.has(sid)) return connection.acknowledge();
    if (!isValidFilter(filter)) return connection.sendError("Invalid Subject");
    if (!connection.maySee(filter)) {
      return connection.refuse(violation("Subscription", filter, queue));
    }
    if (this.size >= limits.maxSubscriptions) {
      return connection.sendError("Maximum Subscriptions Exceeded");
    }
    const subscription = new ClientSubscription(connection, sid);
    this.#bySid.set(sid, subscription);
    registry.subscribe(subscription, filter, queue);
    connection.acknowledge();
  }

  onUnsub(argument: WireText): void {
    const [sid, max = ""] = splitFields("UNSUB", argument, 1, 2);
    const subscription = this.#bySid.get(sid);
    if (subscription) {
      subscription.max = /^\d+$/.test(max) ? Number(max) : 0;
      if (subscription.max <= subscription.delivered) this.remove(subscription);
    }
    this.#connection.acknowledge();
  }

  /** Ends those that the connection's user may no longer have. */
  removeForbidden(): void {
    if (!this.#connection.user.subscribe) return;
    for (const subscription of this.#bySid.values()) {
      const { filter, queue } = subscription.topic!;
      if (this.#connection.maySee(filter)) continue;
      this.remove(subscription);
      this.#connection.refuse(violation("Subscription", filter, queue));
    }
  }

  remove(subscription: ClientSubscription): void {
    this.#bySid.delete(subscription.sid);
    this.#connection.server.registry.unsubscribe(subscription);
  }

  clear(): void {
    for (const subscription of this.#bySid.values()) this.remove(subscription);
  }

  /** One of its plain subscriptions that matches an answer's subject. */
  find(answer: MessageView): ClientSubscription | undefined {
    // Each request has a new subject in one inbox, which would be a miss in the route cache.
    const inbox = this.#inbox;
    if (inbox?.topic && isInInbox(answer, inbox.topic.filter)) return inbox;
    const found = this.#search(answer), filter = found?.topic?.filter;
    if (filter?.endsWith(".*")) this.#inbox = found;
    return found;
  }

  #search(answer: MessageView): ClientSubscription | undefined {
    for (const topic of this.#connection.server.registry.route(answer).topics) {
      // Search the shorter list: a topic may have very many members, and so may a connection.
      const candidates = topic.members.length < this.size ? topic.members : this.values();
      for (const candidate of candidates) {
        if (candidate instanceof ClientSubscription && candidate.topic === topic) {
          if (candidate.connection === this.#connection) return candidate;
        }
      }
    }
  }
}

/** Whether the subject is `filter`, which ends in `*`, with one token in that place. */
function isInInbox({ bytes, subjectStart, subjectEnd }: MessageView, filter: WireText): boolean {
  const tokenStart = subjectStart + filter.length - 1;
  if (tokenStart >= subjectEnd) return false;
  for (let at = subjectStart; at < tokenStart; at++) {
    if (bytes[at] !== filter.charCodeAt(at - subjectStart)) return false;
  }
  for (let at = tokenStart; at < subjectEnd; at++) if (bytes[at] === DOT) return false;
  return true;
}

function splitFields(op: string, argument: WireText, min: number, max: number): WireText[] {
  const fields = argument.match(/[^ \t\r]+/g) ?? [];
  if (fields.length >= min && fields.length <= max) return fields as WireText[];
  throw new ProtocolError(`Parser Error: wrong number of fields in ${op}`);
}
