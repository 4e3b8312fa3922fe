import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../../support/wait.ts";
import { dialStock } from "../clients.ts";
import { within } from "../deadline.ts";

/** Keeps the site's clients at work, and knows whether a fault may excuse their errors. */
export class Shift {
  /** The flows of the site's writers, those of the hub's, and the readers' accounts by name. */
  flows = [];
  hubFlows = [];
  accounts = {};
  /** Each is called while the relay is down for a restore. */
  onRestore = [];
  isWriting = true;
  isReading = true;
  #spell = new AbortController();
  #isCalm = true;
  #writers = [];
  #readers = [];

  constructor(box, ledger) {
    Object.assign(this, { box, ledger });
  }

  /** Runs `fault`, during which clients may fail. They then connect anew. */
  async disturb(fault) {
    this.#isCalm = false;
    await fault();
    this.#isCalm = true;
    this.#spell.abort();
    this.#spell = new AbortController();
  }

  write(name, visit) {
    this.#writers.push(this.#keep(name, visit, () => this.isWriting));
  }

  read(name, visit) {
    this.#readers.push(this.#keep(name, visit, () => this.isReading));
  }

  /** Calls `visit` again and again. It is given `goesOn()`, and a signal for what must wait. */
  async #keep(name, visit, isWanted) {
    while (isWanted() && !this.ledger.failure) {
      const { signal } = this.#spell;
      try {
        await visit(() => isWanted() && !signal.aborted && !this.ledger.failure, signal);
      } catch (cause) {
        const isExcused = !this.#isCalm || signal.aborted;
        if (!isExcused) this.ledger.fail(new Error(`With no fault, ${name} failed`, { cause }));
        await sleep(50);
      }
    }
  }

  /** A visit by a stock client, which repeats the step that `prepare(nc)` gives. */
  stock(pauseMs, prepare) {
    return async (goesOn) => {
      const nc = await dialStock(this.box.url);
      // Some of its calls never settle once the connection is gone.
      let drop;
      nc.closed().then(() => drop?.(new Error("The connection was dropped")));
      const unlessDropped = (call) =>
        within(
          new Promise((resolve, reject) => {
            drop = reject;
            call().then(resolve, reject);
          }),
          "a stock client",
        );
      try {
        const step = await unlessDropped(async () => await prepare(nc));
        for (; goesOn(); await sleep(pauseMs)) await unlessDropped(step);
      } finally {
        await nc.close();
      }
    };
  }

  async until(condition, what) {
    const isOver = async () => this.ledger.failure || await condition() || sleep(20);
    await until(isOver, what, 90_000);
    if (this.ledger.failure) throw this.ledger.failure;
  }

  /** Waits until each writer has had a message acknowledged that it has not yet sent. */
  async progress(flows = this.flows) {
    for (const [flow, sent] of flows.map((flow) => [flow, flow.sent])) {
      await this.until(() => flow.acknowledged > sent, `${flow.subject} to be acknowledged again`);
    }
  }

  /** Waits until every reader has all that has been acknowledged so far. */
  async settle() {
    const counts = new Map([...this.flows, ...this.hubFlows].map((f) => [f, f.acknowledged]));
    const owed = () =>
      Object.values(this.accounts).map((each) => each.owed((f) => counts.get(f))).filter(Boolean);
    await this.until(() => owed().length === 0, "the readers").catch((cause) => {
      throw this.ledger.failure ?? new Error(`Lost. ${owed().join(". ")}`, { cause });
    });
    this.ledger.count("audits");
  }

  async stopWriting() {
    this.isWriting = false;
    await within(Promise.all(this.#writers), "the writers to stop", 100_000);
  }

  async [Symbol.asyncDispose]() {
    this.isWriting = this.isReading = false;
    this.#spell.abort();
    await within(Promise.all([...this.#writers, ...this.#readers]), "the clients to stop", 100_000);
  }
}
