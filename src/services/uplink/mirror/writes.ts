import { describe, RelayError } from "../../../core/message/errors.ts";
import type { Run } from "../../../core/message/message_list.ts";
import { matches } from "../../../core/message/subject.ts";
import { fromWire, toWire, type WireText } from "../../../core/message/text.ts";
import type { Confirmation, Origin } from "../../../core/registry/origin.ts";
import type { Destination, Tap } from "../../../core/registry/route.ts";
import { pauseUntil } from "../../../core/time/waiting.ts";
import { Serial } from "../../../log/serial.ts";
import { type PubAck, REFUSALS } from "../../../protocols/nats/jetstream/pub_ack.ts";
import { JetStreamRequester, linkLost } from "../../../protocols/nats/jetstream/requester.ts";
import { storeFailed } from "../../jetstream/errors.ts";
import type { Asker } from "../../logs/receipt.ts";
import type { Copy, CopyContext } from "./copy.ts";
import { subjectsOfStore } from "./stream_config.ts";

const ANSWER_TIMEOUT_MS = 2000;
/** An answer waits this long for the write to come back down, so that the writer can read it. */
const MAX_ECHO_MS = 1000;
/** With this many unanswered, writers wait. */
const MAX_UNANSWERED = 256;

interface Write {
  readonly subject: WireText;
  readonly headers: Uint8Array;
  readonly payload: Uint8Array;
}

/** Takes what clients write to mirrored buckets up to the hub, or tells them at once why not. */
export class Writes implements Tap<Copy> {
  readonly filters: readonly WireText[];
  readonly isPrivate = true;
  readonly confirms = true;

  readonly #context: CopyContext;
  readonly #copies: readonly (readonly [WireText, Copy])[];
  /** They go up in their order. */
  readonly #sending = new Serial();
  readonly #unanswered = new Set<Promise<void>>();
  readonly #ends: (() => void)[];
  #hub: JetStreamRequester | undefined;

  constructor(copies: readonly Copy[], context: CopyContext) {
    const { site, link, logTap } = this.#context = context;
    this.#copies = copies.flatMap((copy) =>
      subjectsOfStore(copy.name).map((filter) => [toWire(filter), copy] as const)
    );
    this.filters = logTap.foreign = this.#copies.map(([filter]) => filter);
    const onDown = (): void => this.#hub?.fail(linkLost());
    this.#ends = [site.broker.registry.tap(this), link.watch({ onDown })];
  }

  select(subject: WireText): Copy | undefined {
    return this.#copies.find(([filter]) => matches(filter, subject))?.[1];
  }

  describe({ name }: Copy): Destination[] {
    const refuses = !this.#context.link.isUp, way = "A write to this mirror goes to the hub";
    return [{
      kind: "Stream",
      name,
      detail: refuses ? `${way}, and the link is down` : way,
      refuses,
    }];
  }

  congestion(): Promise<void> | undefined {
    const unanswered = this.#unanswered;
    return unanswered.size >= MAX_UNANSWERED ? unanswered.values().next().value : undefined;
  }

  deliver({ messages, from, to }: Run, copy: Copy, origin: Origin): boolean {
    if (origin.isRemote) return false;
    for (let i = from; i < to; i++) {
      const message = messages.at(i), subject = message.subject();
      const write = {
        subject,
        headers: message.headers().slice(),
        payload: message.payload().slice(),
      };
      const asker = message.hasReply ? { origin, reply: message.reply() } : undefined;
      const answering = origin.confirmation
        ? this.#confirm(write, copy, origin.confirmation, i)
        : this.#answer(write, copy, asker);
      const answered = answering.finally(() => this.#unanswered.delete(answered));
      this.#unanswered.add(answered);
    }
    return true;
  }

  async close(): Promise<void> {
    for (const end of this.#ends) end();
    this.#hub?.fail(linkLost());
    await Promise.all(this.#unanswered);
  }

  async #answer(write: Write, copy: Copy, asker: Asker | undefined): Promise<void> {
    const { answers, logger } = this.#context.site;
    try {
      const ack = await this.#pass(write, copy);
      if (asker) answers.send(asker, JSON.stringify(ack));
    } catch (error) {
      const why = `${copy.name} is a mirror of the hub's, and ${describe(error)}`;
      if (asker) return void answers.refuse(asker, storeFailed(why));
      logger.warn("A write to a mirror failed", { subject: fromWire(write.subject), cause: why });
    }
  }

  async #confirm(write: Write, copy: Copy, to: Confirmation, index: number): Promise<void> {
    to.expect();
    try {
      const { seq, duplicate, error } = await this.#pass(write, copy);
      if (error) throw new Error(`the hub refused the write: ${error.description}`);
      to.stored?.(copy.name, seq!, !duplicate);
    } catch (error) {
      const why = `${copy.name} is a mirror of the hub's, and ${describe(error)}`;
      this.#context.site.logger.warn("A write to a mirror failed", {
        subject: fromWire(write.subject),
        cause: why,
      });
      to.fail(new RelayError("storage_failed", why), index);
    }
    to.settle();
  }

  /** What it throws completes "… is a mirror of the hub's, and". */
  async #pass(write: Write, copy: Copy): Promise<PubAck> {
    const { link } = this.#context;
    if (!write.subject.startsWith("$KV.")) {
      throw new Error("objects can be changed only at the hub");
    }
    if (!link.mayLeave(write.subject)) {
      throw new Error("the uplink's allow and deny keep this key from it");
    }
    if (!link.isUp) throw new Error("the link to the hub is down, so nothing was written");
    if (this.#hub?.signal.aborted !== false) {
      this.#hub = new JetStreamRequester(link, ANSWER_TIMEOUT_MS);
    }
    const hub = this.#hub,
      accepts = ({ stream, error }: PubAck): boolean => Boolean(stream ?? error);
    const unanswered = (): never => {
      throw new Error("the hub did not answer, so the write may or may not have been made");
    };
    const posted = await this.#sending.run(() => hub.post({ ...write, accepts, isOptional: true }))
      .catch(unanswered);
    if (typeof posted === "string") throw new Error(REFUSALS[posted]);
    const ack = await posted.answer.catch(unanswered), due = performance.now() + MAX_ECHO_MS;
    const isWanted = copy.filters.length === 0 ||
      copy.filters.some((each) => matches(toWire(each), write.subject));
    const isBack = (): boolean =>
      copy.hosted.stream.index.last >= ack.seq! || performance.now() > due;
    if (isWanted && !ack.error) await pauseUntil(isBack, hub.signal, 2).catch(() => {});
    return ack;
  }
}
