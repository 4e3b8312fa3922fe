import type { Backpressure } from "../../core/broker/backpressure.ts";
import { ClientSubscription, type Connection } from "../../core/broker/connection.ts";
import type { Envelope } from "../../core/message/batch/envelope.ts";
import { isEnvelope } from "../../core/message/batch/format.ts";
import type { MessageView } from "../../core/message/message_view.ts";
import type { Run } from "../../core/message/run.ts";
import type { WireText } from "../../core/message/text.ts";
import type { Origin } from "../../core/registry/origin.ts";
import type { Outbox } from "../../io/transport/outbox.ts";
import { deliveryOverhead, putDelivery, putDeliveryLine } from "./wire/delivery.ts";
import { SharedFrames } from "./wire/shared_frames.ts";

/** A run of this size is worth a write of its own, so no subscriber borrows room for more. */
const FULL_WRITE_BYTES = 4 << 10;

interface Owner extends Connection {
  readonly outbox: Outbox;
  readonly echo: boolean;
  readonly takesHeaders: boolean;
  readonly takesEnvelopes: boolean;
}

/** One SUB. It writes what it is handed as MSG frames into its connection's outbox. */
export class NatsSubscription extends ClientSubscription {
  declare readonly owner: Owner;
  readonly id: WireText;
  readonly #backpressure: Backpressure;

  constructor(owner: Owner, sid: WireText, backpressure: Backpressure) {
    super(owner);
    this.id = sid;
    this.#backpressure = backpressure;
  }

  deliver(run: Run, from: number, to: number, origin: Origin): number {
    const { owner, id, max } = this, { outbox } = owner;
    if (origin === owner && !owner.echo) return 0;
    // The client would expand it, though nobody has checked the subjects inside.
    if (owner.takesEnvelopes && isEnvelope(run.at(from))) return 0;
    const count = max > 0 ? Math.min(to - from, max - this.delivered) : to - from;
    let bytes = 0;
    if (count === run.count && SharedFrames.pay(run, id)) {
      const frames = SharedFrames.of(run, id, owner.takesHeaders), { size } = frames;
      frames.put(size < FULL_WRITE_BYTES ? outbox.reserve(size) : outbox.reserveExactly(size), id);
      bytes = run.bodyBytes;
    } else for (let i = from; i < from + count; i++) bytes += this.#put(run.at(i));
    this.delivered += count;
    owner.countSent(count, bytes, origin);
    if (this.delivered === max) owner.unsubscribe(this);
    return count;
  }

  override deliverEnvelope({ carrier, count }: Envelope, origin: Origin): boolean {
    const { owner } = this;
    if (origin === owner && !owner.echo) return true;
    if (this.max > 0 || !owner.takesEnvelopes) return false;
    this.delivered += count;
    owner.countSent(count, this.#put(carrier), origin);
    return true;
  }

  #put(message: MessageView): number {
    const { id, owner: { outbox, takesHeaders } } = this, { size } = message;
    const overhead = deliveryOverhead(message, id);
    if (this.#backpressure.shouldShare(message)) {
      const start = putDeliveryLine(outbox.reserveExactly(overhead), message, id, takesHeaders);
      outbox.share(this.#backpressure.sharedBody(message, start));
    } else putDelivery(outbox.reserve(overhead + size), message, id, takesHeaders);
    return size;
  }
}
