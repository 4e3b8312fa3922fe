import { isEnvelope } from "../../core/message/batch/format.ts";
import type { MessageView } from "../../core/message/message_view.ts";
import type { WireText } from "../../core/message/text.ts";
import { type Envelope, type Origin, Subscription } from "../../core/registry/subscriber.ts";
import type { Connection } from "./connection.ts";

/** One SUB of one connection. */
export class ClientSubscription extends Subscription {
  readonly connection: Connection;
  readonly sid: WireText;
  /** Whether its filter is as wide as `>` or `_INBOX.>`, and so no inbox of its own. */
  readonly isCatchAll: boolean;
  delivered = 0;
  /** The count at which it ends by itself, or 0. */
  max = 0;

  constructor(connection: Connection, sid: WireText, filter: WireText) {
    super();
    this.connection = connection;
    this.sid = sid;
    this.isCatchAll = /^([^.]+\.)?>$/.test(filter);
  }

  deliver(message: MessageView, origin: Origin): boolean {
    const { connection } = this;
    if (!connection.accepts(message, origin)) return false;
    // The client would expand it, though nobody has checked the subjects inside.
    if (connection.takesEnvelopes && isEnvelope(message)) return false;
    connection.sendMessage(message, this.sid, origin);
    if (++this.delivered === this.max) connection.subscriptions.remove(this);
    return true;
  }

  override deliverEnvelope(envelope: Envelope, origin: Origin): boolean {
    const { connection } = this;
    if (origin === connection && !connection.echo) return true;
    if (this.max > 0 || !connection.takesEnvelopes) return false;
    if (!envelope.subjects.every((subject) => connection.maySee(subject))) return false;
    connection.sendMessage(envelope.carrier, this.sid, origin);
    connection.traffic.outMsgs += envelope.count - 1;
    this.delivered += envelope.count;
    return true;
  }
}
