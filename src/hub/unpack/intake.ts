import type { Client, Message } from "../../client/types.ts";
import { describe } from "../../core/message/errors.ts";
import { utf8Encoder } from "../../core/message/text.ts";
import {
  ackSubject,
  deliveryOf,
  describeConsumer,
} from "../../protocols/nats/jetstream/consumers.ts";
import {
  type HubTransport,
  JetStreamRequester,
  linkLost,
} from "../../protocols/nats/jetstream/requester.ts";
import { getMessage } from "../../protocols/nats/jetstream/streams.ts";
import { Lanes, type Stretch } from "./lanes.ts";
import { CONSUMER, isWorkQueue, PARCEL_STREAM, parcelSubjects, senderOf } from "./parcel_stream.ts";
import { ANSWER_TIMEOUT_MS, unpackParcel, type UnpackRules } from "./unpack_parcel.ts";

const SURVEY_MS = 5000;
const STRAY_RETRY_MS = 5000;

/** Turns the consumer's deliveries into work for the lanes, for the length of one connection. */
export class Intake implements AsyncDisposable {
  readonly #client: Client;
  readonly #transport: HubTransport;
  readonly #rules: UnpackRules;
  readonly #lanes: Lanes;
  #isWorkQueue: boolean | undefined;
  /** Every parcel before this sequence is unpacked. */
  #floor = 1;
  /** The lanes know of every delivery up to this one. Unset, the next survey must find them. */
  #serial: number | undefined;
  #surveyedAt = -Infinity;

  constructor(client: Client, transport: HubTransport, rules: UnpackRules) {
    this.#client = client;
    this.#transport = transport;
    this.#rules = rules;
    this.#lanes = new Lanes({
      step: (stretch, upTo) => this.#step(stretch, upTo),
      isConnected: () => client.status === "connected",
      logger: rules.logger,
    });
  }

  async take({ subject, data, reply }: Message): Promise<void> {
    const { isRepeat, seq, serial } = deliveryOf(utf8Encoder.encode(reply)),
      lane = senderOf(subject)?.lane;
    if (serial - 1 === this.#serial) this.#serial = serial;
    else if (this.#serial !== undefined && serial > this.#serial) await this.#survey();
    if (lane) {
      const next = this.#lanes.placeOf(subject) ?? this.#floor;
      // One that comes again from behind its subject's place has lost its acknowledgement.
      return this.#add(lane, { subject, next: isRepeat ? Math.min(next, seq) : next, last: seq });
    }
    // No lane could read it back by such a subject, so it is set aside as it was delivered.
    try {
      await unpackParcel(this.#transport, { subject, seq, data }, this.#rules);
      this.#tell(reply!, "+ACK");
    } catch (error) {
      this.#rules.logger.warn("A parcel cannot be set aside yet", {
        subject,
        cause: describe(error),
      });
      this.#tell(reply!, `-NAK ${JSON.stringify({ delay: STRAY_RETRY_MS * 1e6 })}`);
    }
  }

  async surveyIfDue(): Promise<void> {
    if (performance.now() - this.#surveyedAt >= SURVEY_MS) await this.#survey();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#lanes[Symbol.asyncDispose]();
  }

  /** Finds the parcels that were delivered to an earlier run, or whose delivery or ack was lost. */
  async #survey(): Promise<void> {
    using hub = new JetStreamRequester(this.#transport, ANSWER_TIMEOUT_MS);
    this.#isWorkQueue ??= await isWorkQueue(hub);
    const consumer = await describeConsumer(hub, CONSUMER);
    const { delivered, ack_floor: floor, num_ack_pending: pending } = consumer;
    const isInStep = delivered.consumer_seq === this.#serial;
    this.#serial = delivered.consumer_seq;
    this.#surveyedAt = performance.now();
    if (!this.#isWorkQueue) this.#floor = floor.stream_seq + 1;
    if (pending === 0 || isInStep && !this.#isWorkQueue) return;
    for await (const subjects of parcelSubjects(hub)) {
      for (const subject of subjects) {
        const lane = senderOf(subject)?.lane;
        const place = this.#isWorkQueue ? undefined : this.#lanes.placeOf(subject);
        if (lane) {
          this.#add(lane, { subject, next: place ?? this.#floor, last: delivered.stream_seq });
        }
      }
    }
  }

  #add(lane: string, stretch: Stretch): void {
    if (this.#lanes.add(lane, stretch)) return;
    if (this.#serial !== undefined) {
      this.#rules.logger.warn("Too many logs are waiting, so another waits for room", { lane });
    }
    this.#serial = undefined;
  }

  async #step({ subject, next, last }: Stretch, upTo: number): Promise<number | undefined> {
    using hub = new JetStreamRequester(this.#transport, ANSWER_TIMEOUT_MS);
    const parcel = await getMessage(hub, PARCEL_STREAM, { seq: next, next_by_subj: subject });
    if (!parcel || parcel.seq > Math.min(last, upTo)) return parcel?.seq;
    await unpackParcel(this.#transport, { subject, ...parcel }, this.#rules);
    this.#tell(ackSubject(CONSUMER, parcel.seq), "+ACK");
    return parcel.seq + 1;
  }

  #tell(subject: string, word: string): void {
    if (this.#client.status !== "connected") throw linkLost();
    this.#client.publish(subject, word);
  }
}
