import type { Broker } from "../../core/broker/broker.ts";
import { MessageList } from "../../core/message/message_list.ts";
import { INTERNAL, type Origin } from "../../core/registry/origin.ts";
import { Holds } from "../../core/time/holds.ts";
import { yieldToEventLoop } from "../../core/time/waiting.ts";
import type { Summary, SummarySink } from "./summary.ts";

const SUMMARIES_PER_TURN = 128;

/**
 * Publishes summaries in order, a few in each turn of the event loop, and waits for a subscriber
 * that is behind as any publisher would. Whoever adds to its backlog must wait for that to clear,
 * which bounds it by what one batch of readings can close for each publisher.
 */
export class Outlet implements SummarySink {
  readonly #broker: Broker;
  readonly #holds = new Holds();
  readonly #origin: Origin = { ...INTERNAL, hold: (released) => this.#holds.add(released) };
  #waiting: Summary[] = [];
  #cleared: PromiseWithResolvers<void> | undefined;
  #allowance = SUMMARIES_PER_TURN;
  #pacing: Promise<void> | undefined;

  constructor(broker: Broker) {
    this.#broker = broker;
  }

  get backlog(): Promise<void> | undefined {
    return this.#cleared?.promise;
  }

  send(summary: Summary): void {
    this.#pacing ??= this.#pace();
    if (!this.#cleared && this.#mayPublish) return this.#publish(summary);
    this.#waiting.push(summary);
    this.#cleared ??= Promise.withResolvers();
  }

  /** Resolves when all is published and nothing is scheduled. */
  async close(): Promise<void> {
    await this.#pacing;
  }

  get #mayPublish(): boolean {
    return this.#allowance > 0 && this.#holds.isEmpty;
  }

  #publish(summary: Summary): void {
    this.#allowance--;
    const broker = this.#broker, message = summary.format.compose(summary);
    // Its subject comes again only with the next window, so it would evict routes for nothing.
    broker.send(
      broker.registry.resolve(message.subject()),
      MessageList.of(message),
      0,
      this.#origin,
    );
  }

  async #pace(): Promise<void> {
    do {
      await this.#nextTurn();
      // What arrives meanwhile is a new backlog, so that nobody waits for more than their own.
      const summaries = this.#waiting, cleared = this.#cleared;
      this.#waiting = [];
      if (cleared) this.#cleared = Promise.withResolvers();
      for (const summary of summaries) {
        while (!this.#mayPublish) await this.#nextTurn();
        this.#publish(summary);
      }
      if (this.#waiting.length === 0) {
        this.#cleared?.resolve();
        this.#cleared = undefined;
      }
      cleared?.resolve();
    } while (this.#cleared || this.#allowance < SUMMARIES_PER_TURN);
    this.#pacing = undefined;
  }

  async #nextTurn(): Promise<void> {
    await yieldToEventLoop();
    await this.#holds.released();
    this.#allowance = SUMMARIES_PER_TURN;
  }
}
