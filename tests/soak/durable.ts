// Traffic through the logs, which must arrive once and in order whatever happens.
import { pack } from "../core/message/batch/envelopes.ts";
import { within } from "./deadline.ts";
import { Sequence, textOf } from "./ledger.ts";

const STATE_KEYS = 20;

/** Appends numbered messages, and after a kill sends again what was not acknowledged. */
class Writer {
  acknowledged = 0;
  #unsure = undefined;

  /** A `codec` makes it send batches. */
  constructor(site, log, kind, codec, ledger) {
    const subject = `${log}.${site.name}.${codec ?? kind}`;
    const sequence = new Sequence(ledger, log === "sensor" ? "forwarded" : "replayed", subject);
    Object.assign(this, { log, kind, codec, subject, sequence });
  }

  subjectOf(number) {
    return `${this.subject}.${number % STATE_KEYS}`;
  }

  async run(life, random) {
    const client = await life.open(this.kind);
    if (this.#unsure) {
      life.ledger.count("appends sent again");
      await this.#send(client);
    }
    await life.repeat(this.codec ? 100 : 20, () => {
      this.#unsure = this.codec ? 1 + random.below(30) : 1;
      return this.#send(client);
    });
  }

  async #send(client) {
    const first = this.acknowledged, id = `${this.subject}.${first}`;
    const messages = Array.from(
      { length: this.#unsure },
      (_, i) => ({ subject: this.subjectOf(first + i), payload: textOf(first + i) }),
    );
    if (this.codec) await client.append("$SKERRY.BATCH", pack(messages, this.codec), id);
    else await client.append(messages[0].subject, messages[0].payload, id);
    this.acknowledged += messages.length;
    this.#unsure = undefined;
  }
}

/** The writers of one site's logs, and what has been read back. It outlasts the site's lives. */
export class Books {
  #lastOffset = 0;

  constructor(site, ledger) {
    this.ledger = ledger;
    this.writers = ["kept", "state", "sensor"].flatMap((log) =>
      [["skerry"], ["stock"], ["skerry-ws", "zstd"]]
        .map(([kind, codec]) => new Writer(site, log, kind, codec, ledger))
    );
  }

  /** Takes a message from the log "kept" or from the hub's stream. */
  read(subject, text) {
    const writer = this.writers.find((each) => subject === each.subjectOf(parseInt(text)));
    this.ledger.expect(writer, `Nobody wrote "${text}" on ${subject}`);
    writer?.sequence.read(text);
  }

  /** Writes while the life is active, and follows the log from where the last life left off. */
  async run(life, random) {
    const { skerry } = await life.open("skerry"), stop = new AbortController();
    const following = this.#follow(skerry, stop.signal).catch(life.report);
    await Promise.all(this.writers.map((w) => w.run(life, random()).catch(life.report)));
    try {
      if (life.killed) return;
      for (const { log, sequence, acknowledged } of this.writers) {
        if (log !== "state") await life.settle([sequence], acknowledged);
      }
      await within(this.#checkState(skerry), `the replay of "state" at ${life.id}`);
    } finally {
      stop.abort();
      await within(following, `the follower of "kept" at ${life.id} to stop`);
    }
  }

  async #follow(client, signal) {
    const options = { from: this.#lastOffset + 1, follow: true, signal, timeoutMs: 30_000 };
    for await (const record of client.log("kept").replay(options)) {
      const expected = ++this.#lastOffset;
      this.ledger.expect(record.offset === expected, `Got offset ${record.offset} for ${expected}`);
      this.read(record.subject, record.text());
    }
  }

  /** Compaction must have kept the last message on each subject. */
  async #checkState(client) {
    const latest = new Map();
    for await (const record of client.log("state").replay()) {
      const before = parseInt(latest.get(record.subject) ?? "-1");
      this.ledger.expect(parseInt(record.text()) > before, `Disorder on ${record.subject}`);
      latest.set(record.subject, record.text());
    }
    for (const writer of this.writers.filter(({ log }) => log === "state")) {
      for (let n = Math.max(0, writer.acknowledged - STATE_KEYS); n < writer.acknowledged; n++) {
        const subject = writer.subjectOf(n);
        this.ledger.expect(latest.get(subject) === textOf(n), `A loss on ${subject}: ${n}`);
        this.ledger.count("kept by compaction");
      }
    }
  }
}
