import { violation } from "../../core/broker/permissions.ts";
import { ProtocolError } from "../../core/message/errors.ts";
import type { MessageView } from "../../core/message/message_view.ts";
import { isValidFilter } from "../../core/message/subject.ts";
import { NO_TEXT, type WireText } from "../../core/message/text.ts";
import { ClientSubscription } from "./client_subscription.ts";
import type { Connection } from "./connection.ts";
import { Inbox } from "./inbox.ts";

/** One connection's subscriptions by sid, and the SUB and UNSUB that change them. */
export class SubscriptionTable {
  readonly #connection: Connection;
  readonly #bySid = new Map<WireText, ClientSubscription>();
  #inbox: Inbox | undefined;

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
    const subscription = new ClientSubscription(connection, sid, filter);
    this.#bySid.set(sid, subscription);
    registry.subscribe(subscription, filter, queue);
    this.#onChange(filter);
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
    if (subscription.topic) this.#onChange(subscription.topic.filter);
    this.#connection.server.registry.unsubscribe(subscription);
  }

  clear(): void {
    for (const subscription of this.#bySid.values()) this.remove(subscription);
  }

  /** Its plain subscriptions that match an answer's subject. */
  matching(answer: MessageView): readonly ClientSubscription[] {
    const known = this.#inbox?.subscriptionsFor(answer);
    if (known) return known;
    const found = this.#search(answer);
    const filter = found.map(({ topic }) => topic!.filter).find((each) => each.endsWith(".*"));
    if (filter) this.#inbox ??= Inbox.of(filter, this.values());
    return found;
  }

  #search(answer: MessageView): ClientSubscription[] {
    const found: ClientSubscription[] = [];
    for (const topic of this.#connection.server.registry.route(answer).topics) {
      // Search the shorter list: a topic may have very many members, and so may a connection.
      const candidates = topic.members.length < this.size ? topic.members : this.values();
      for (const candidate of candidates) {
        if (candidate instanceof ClientSubscription && candidate.topic === topic) {
          if (candidate.connection === this.#connection) found.push(candidate);
        }
      }
    }
    return found;
  }

  #onChange(filter: WireText): void {
    if (this.#inbox?.dependsOn(filter)) this.#inbox = undefined;
  }
}

function splitFields(op: string, argument: WireText, min: number, max: number): WireText[] {
  const fields = argument.match(/[^ \t\r]+/g) ?? [];
  if (fields.length >= min && fields.length <= max) return fields as WireText[];
  throw new ProtocolError(`Parser Error: wrong number of fields in ${op}`);
}
