import type { Backpressure } from "../../core/broker/backpressure.ts";
import { ClientSubscription, type Connection } from "../../core/broker/connection.ts";
import type { Envelope } from "../../core/message/batch/envelope.ts";
import { isEnvelope } from "../../core/message/batch/format.ts";
import type { Run } from "../../core/message/message_list.ts";
import type { WireText } from "../../core/message/text.ts";
import type { Origin } from "../../core/registry/origin.ts";
import { WRITES_PER_TURN } from "../../io/transport/flush.ts";
import type { Outbox } from "../../io/transport/outbox.ts";
import { deliveryOverhead, putDeliveries, putDeliveryLine } from "./wire/delivery.ts";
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

  deliver(whole: Run, origin: Origin): number {
    const { owner, max } = this, left = max - this.delivered;
    if (origin === owner && !owner.echo) return 0;
    // The client would expand it, though nobody has checked the subjects inside.
    if (owner.takesEnvelopes && isEnvelope(whole.messages.at(whole.from))) return 0;
    const run = max > 0 && left < whole.count ? whole.slice(0, left) : whole;
    owner.noteRequests(run);
    this.#put(run, run.count, origin);
    if (this.delivered === max) owner.unsubscribe(this);
    return run.count;
  }

  override deliverEnvelope({ run, count }: Envelope, origin: Origin): boolean {
    const { owner } = this;
    if (origin === owner && !owner.echo) return true;
    // One who may answer requests must be sent them as runs, so that they are noted.
    if (this.max > 0 || !owner.takesEnvelopes || owner.user.responses) return false;
    this.#put(run, count, origin);
    return true;
  }

  #put(run: Run, count: number, origin: Origin): void {
    const { id, owner } = this, { outbox, takesHeaders } = owner;
    if (SharedFrames.pay(run, id)) {
      const frames = SharedFrames.of(run, id, takesHeaders, this.#backpressure.pool);
      const { length } = frames.block;
      if (length < FULL_WRITE_BYTES) frames.put(outbox.reserve(length), id);
      else if (run.audience < WRITES_PER_TURN || !outbox.takesCopies) {
        frames.put(outbox.reserveExactly(length), id);
      } else outbox.share({ length, original: frames, id });
    } else if (this.#backpressure.shouldShare(run)) {
      const line = outbox.reserveExactly(deliveryOverhead(run, id));
      const message = run.messages.at(run.from);
      const start = putDeliveryLine(line, message, id, takesHeaders);
      outbox.share(this.#backpressure.sharedBody(run, start, message.payloadEnd + 2));
    } else {
      putDeliveries(
        outbox.reserve(deliveryOverhead(run, id) + run.bodyBytes),
        run,
        id,
        takesHeaders,
      );
    }
    this.delivered += count;
    owner.countSent(count, run.bodyBytes, origin);
  }
}
