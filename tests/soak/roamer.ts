import { connect } from "../../mod.ts";
import { loginAt } from "./clients.ts";
import { within } from "./deadline.ts";
import { Sequence, textOf } from "./ledger.ts";

/** A Skerry client that reconnects by itself, through cuts of its own link and kills of its relay. */
export class Roamer {
  #client = undefined;
  #following = undefined;
  #stop = new AbortController();
  #breaks = 0;
  #published = 0;
  /** What was published before the latest break may be lost. Nothing later may. */
  #publishedAtBreak = 0;
  #appended = 0;

  constructor(site, proxy, ledger) {
    const sequence = (kind, name) => new Sequence(ledger, kind, `${name} at ${site.name}`);
    Object.assign(this, { site, proxy, ledger });
    this.echoes = sequence("live, between reconnections", "the roamer's echo");
    this.records = sequence("followed across reconnections", "the roamer's log");
  }

  async run(life, random) {
    const { proxy } = this;
    proxy.targetPort = Number(new URL(this.site.url).port);
    proxy.restore();
    try {
      if (!this.#client) await this.#connect();
      await life.repeat(50, async () => {
        if (random.oneIn(10)) proxy.cutAfter(random.pick(["up", "down"]), 1 + random.below(2000));
        await this.#round(life, random);
      });
      proxy.restore();
      await life.until(() => this.#round(life, random), "a round of the roamer without a break");
      await life.settle([this.echoes], this.#published);
      await life.settle([this.records], this.#appended);
    } finally {
      // The dead relay's port is no longer ours to dial.
      if (life.killed) proxy.outage();
      else await this.close();
    }
  }

  async close() {
    this.#stop.abort();
    await within(this.#following, `the roamer at ${this.site.name} to stop following`);
    await within(this.#client?.close(), `the roamer at ${this.site.name} to close`);
  }

  async #connect() {
    const { site, ledger } = this;
    // No kill excuses an error of a client that is meant to outlast it.
    const onError = (cause) =>
      ledger.fail(new Error(`The roamer at ${site.name} failed`, { cause }));
    const onStatus = (status) => {
      if (status === "connected") ledger.count("reconnections");
      if (status !== "reconnecting") return;
      this.#breaks++;
      this.#publishedAtBreak = this.#published;
    };
    const options = { ...loginAt(site), connectTimeoutMs: 30_000, onError, onStatus };
    this.#client = await connect(`nats://127.0.0.1:${this.proxy.port}`, options);
    this.#client.subscribe(`roam.${site.name}`, (message) => this.#hear(message.text()));
    this.#following = this.#follow().catch(onError);
  }

  #hear(text) {
    const number = parseInt(text), { echoes } = this;
    if (number > echoes.next && number <= this.#publishedAtBreak) {
      this.ledger.count("live, and lost to a reconnection", number - echoes.next);
      echoes.next = number;
    }
    echoes.read(text);
  }

  async #follow() {
    const options = { from: 1, follow: true, signal: this.#stop.signal, timeoutMs: 30_000 };
    for await (const record of this.#client.log("roamed").replay(options)) {
      this.records.read(record.text());
    }
  }

  /** Publishes and appends. False means that a break came first, so the append is to be repeated. */
  async #round(life, random) {
    const { name } = this.site, number = this.#appended, breaks = this.#breaks;
    for (let i = random.below(10); i >= 0; i--) {
      this.#client.publish(`roam.${name}`, textOf(this.#published++));
    }
    let outcome;
    this.#client.append(`roamed.${name}`, textOf(number), { id: `${number}`, timeoutMs: 30_000 })
      .then(() => outcome = {}, (error) => outcome = { error });
    await life.until(() => outcome || this.#breaks > breaks, `the roamer's append at ${life.id}`);
    if (outcome?.error) throw outcome.error;
    if (outcome) this.#appended++;
    return outcome !== undefined && this.#breaks === breaks;
  }
}
