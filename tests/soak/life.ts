import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/wait.ts";
import { openClient } from "./clients.ts";
import { Sequence } from "./ledger.ts";

/**
 * One run of a site's relay, from its start to SIGKILL or the end of the soak. An activity is a
 * function of a life, which works while that is `active` and then waits for all that it is owed.
 */
export class Life {
  killed = false;
  #ending = false;
  #clients = new Set();

  constructor(site, number, ledger) {
    Object.assign(this, { site, ledger, id: `${site.name}.${number}` });
  }

  get active() {
    return !this.#ending && !this.#isOver;
  }

  /** Whether its activities are past their time, and waiting for what they are owed. */
  get isFinishing() {
    return this.#ending && !this.killed;
  }

  get #isOver() {
    return this.killed || this.ledger.failure !== undefined;
  }

  /** Only a kill excuses an error. It excuses none of the ledger's, which are not thrown. */
  report = (cause) => {
    if (!this.killed) this.ledger.fail(new Error(`Failed at ${this.id}`, { cause }));
  };

  sequence(kind, name) {
    return new Sequence(this.ledger, kind, `${name} at ${this.id}`);
  }

  async open(kind) {
    const client = await openClient(this.site, kind, this.report);
    this.#clients.add(client);
    client.closed.then((cause) => {
      if (this.#clients.has(client)) this.report(new Error(`A ${kind} was dropped`, { cause }));
    });
    return client;
  }

  close(client) {
    this.#clients.delete(client);
    return client.close().catch(this.report);
  }

  async repeat(pauseMs, step) {
    while (this.active) {
      await step();
      await this.pause(pauseMs);
    }
  }

  async pause(ms) {
    const end = performance.now() + ms;
    do await sleep(Math.max(0, Math.min(50, end - performance.now()))); while (
      this.active && performance.now() < end
    );
  }

  until(condition, what) {
    return until(() => this.#isOver || condition(), what, 60_000);
  }

  /** Waits until each of `sequences` has seen `count` messages. */
  async settle(sequences, count) {
    for (const sequence of sequences) {
      await this.until(() => sequence.next >= count, `${count} messages in ${sequence.name}`);
      if (!this.killed) this.ledger.expect(sequence.next === count, `${sequence.name} got extras`);
      else this.ledger.count("not yet read at a kill", Math.max(0, count - sequence.next));
    }
  }

  /** Runs `activities`, a record by name, for `ms`. Then it kills the relay or lets them finish. */
  async run(activities, ms, kills) {
    this.site.life = this;
    const running = new Set(Object.keys(activities));
    for (const [name, activity] of Object.entries(activities)) {
      activity(this).catch(this.report).then(() => running.delete(name));
    }
    try {
      await this.pause(ms);
      this.#ending = true;
      if (kills && !this.#isOver) {
        this.killed = true;
        await this.site.kill();
        this.ledger.count("kills");
      }
      await until(() => running.size === 0, "activities to end", 120_000).catch(() => {
        throw new Error(`These activities at ${this.id} never ended: ${[...running].join(", ")}`);
      });
    } finally {
      await Promise.all([...this.#clients].map((client) => this.close(client)));
    }
  }
}
