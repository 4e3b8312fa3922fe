// What is kept of messages while they wait for their answers. V8 doubles its young generation
// whenever enough new objects have survived, so a usual message leaves only numbers in a reused seat.
import { NO_TEXT, type WireText } from "../../../core/message/text.ts";
import { isAnswer, type Outcome, type PubAck } from "../../../protocols/nats/jetstream/pub_ack.ts";
import type { Asker } from "../../../protocols/nats/jetstream/requester.ts";
import type { Stream } from "../../../protocols/nats/jetstream/streams.ts";
import type { Entry } from "./entry.ts";

/** What became of a message. A number is the sequence at which the expected stream stored it. */
export type Fate = number | Outcome | Promise<Outcome>;

interface FlightWork {
  judge(seat: Seat, ack: PubAck): Fate;
  unanswered(seat: Seat, error: unknown): Promise<never>;
  /** Called in order. The next waits for the promise, if there is one. */
  conclude(seat: Seat, fate: Fate): Promise<void> | void;
  fail(error: unknown): void;
}

export class Seat implements Asker<PubAck> {
  offset = 0;
  last = 0;
  subject: WireText = NO_TEXT;
  /** Left out if it can be read again. */
  entry: Entry | undefined;
  stream: Stream | undefined;
  expectsStream = false;
  fate: Fate | undefined;
  readonly #flight: Flight;

  constructor(flight: Flight) {
    this.#flight = flight;
  }

  accepts(ack: PubAck): boolean {
    return isAnswer(this.stream!, ack, this.expectsStream);
  }

  resolve(ack: PubAck): void {
    this.#flight.settle(this, this.#flight.work.judge(this, ack));
  }

  reject(error: unknown): void {
    this.#flight.settle(this, this.#flight.work.unanswered(this, error));
  }
}

/** Concludes its seats in order while more are being sent, which is long on a slow link. */
export class Flight {
  readonly work: FlightWork;
  readonly seats: Seat[] = [];
  /** The seats that are taken. */
  size = 0;
  isClosed = false;
  #concluded: Promise<void> | undefined;
  #wake: (() => void) | undefined;

  constructor(work: FlightWork) {
    this.work = work;
  }

  /** The next seat, made ready for `entry`. It is part of the flight only after `take`. */
  offer(entry: Entry, keepsEntry: boolean): Seat {
    const seat = this.seats[this.size] ??= new Seat(this);
    seat.offset = entry.offset;
    seat.last = entry.last ?? entry.offset;
    seat.subject = entry.subject;
    seat.entry = keepsEntry ? entry : undefined;
    return seat;
  }

  /** Without a `fate`, the seat waits for its answer. */
  take(seat: Seat, fate?: Fate): void {
    this.size++;
    if (fate !== undefined) this.settle(seat, fate);
    if (!this.#concluded) (this.#concluded = this.#concludeAll()).catch(this.work.fail);
  }

  settle(seat: Seat, fate: Fate): void {
    if (fate instanceof Promise) fate.catch(this.work.fail);
    seat.fate = fate;
    this.#rouse();
  }

  /** Resolves once all are concluded, and the next flight may begin. A rejection is final. */
  async close(): Promise<void> {
    this.isClosed = true;
    this.#rouse();
    await this.#concluded;
    this.#concluded = undefined;
    this.isClosed = false;
    this.size = 0;
  }

  #rouse(): void {
    this.#wake?.();
    this.#wake = undefined;
  }

  async #concludeAll(): Promise<void> {
    for (let i = 0; i < this.size || !this.isClosed;) {
      const seat = this.seats[i];
      if (seat?.fate === undefined) {
        await new Promise<void>((resolve) => this.#wake = resolve);
        continue;
      }
      const concluding = this.work.conclude(seat, seat.fate);
      if (concluding) await concluding;
      seat.fate = seat.entry = undefined;
      seat.subject = NO_TEXT;
      i++;
    }
  }
}
