// Kills a relay under load again and again, and checks its logs after each restart.
import { fileURLToPath } from "node:url";
import { connect } from "../../../mod.ts";
import { assert, assertEquals } from "../../support/assert.ts";
import { spawn, started, tempDir } from "../../support/processes.ts";
import { pack } from "./helpers.ts";

const RELAY = fileURLToPath(import.meta.resolve("./crash_relay.ts"));
const WRITERS_PER_LOG = 4, MAX_ACKS_PER_ROUND = 400, KEYS = 12;

/** Small segments, so that kills land in rotation, compaction and dropping. */
const LOGS = {
  events: { subjects: ["events.>"], segmentBytes: "32KiB", duplicateWindow: "1h" },
  state: { subjects: ["state.>"], segmentBytes: "4KiB", duplicateWindow: "1h", compact: true },
  ring: { subjects: ["ring.>"], segmentBytes: "4KiB", duplicateWindow: "1h", maxBytes: "32KiB" },
};

function seeded(seed) {
  return (below) => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return Math.floor(seed / 2 ** 32 * below);
  };
}

/** All that a log has ever shown, by an acknowledgement or to a reader. */
class Witness {
  /** By offset. Every text is published under one id only. */
  known = new Map();
  offsetOfText = new Map();
  highest = 0;
  /** Sent, and not acknowledged before the kill. */
  unsure = new Set();
  /** A log that loses nothing is read from here on, and whole at the end. */
  checkedTo = 0;
  sent = 0;

  constructor(name) {
    this.name = name;
  }

  see(offset, subject, text) {
    const where = `${this.name} offset ${offset}`;
    assertEquals(this.known.get(offset)?.text ?? text, text, `${where} was reused`);
    assertEquals(this.offsetOfText.get(text) ?? offset, offset, `${where} is a repeat`);
    this.known.set(offset, { subject, text });
    this.offsetOfText.set(text, offset);
    this.highest = Math.max(this.highest, offset);
  }

  async send(client, unit) {
    const { id, messages } = unit, floor = this.highest;
    const [subject, data] = messages.length > 1 ? ["$SKERRY.BATCH", pack(messages)] : messages[0];
    this.unsure.add(unit);
    const { offset, duplicate } = await client.append(subject, data, { id, timeoutMs: 60_000 });
    this.unsure.delete(unit);
    assert(duplicate || offset > floor, `${this.name} went back to offset ${offset}`);
    messages.forEach(([subject, text], i) => this.see(offset + i, subject, text));
  }

  nextUnit(random) {
    const id = `${this.sent++}`, length = random(4) === 0 ? 2 + random(10) : 1;
    const messages = Array.from({ length }, (_, i) => [
      `${this.name}.${random(KEYS)}`,
      `${id}/${i} ${"x".repeat(random(300))}`,
    ]);
    return { id, messages };
  }

  /** Returns how many known messages are gone, as the log's options allow. */
  async check(client, whole) {
    const log = client.log(this.name);
    const from = this.name === "events" && !whole ? this.checkedTo + 1 : undefined;
    const present = new Set(), latest = new Map();
    for await (const record of log.replay({ from })) {
      this.see(record.offset, record.subject, record.text());
      assert(!present.has(record.offset), `${this.name} gave offset ${record.offset} twice`);
      present.add(record.offset);
      latest.set(record.subject, record.offset);
    }
    const { firstOffset, nextOffset } = await log.info();
    assert(nextOffset > this.highest, `${this.name} ends before offset ${this.highest}`);
    let gone = 0;
    for (const [offset, { subject }] of this.known) {
      if (present.has(offset) || offset < from) continue;
      const mayGo = this.name === "ring"
        ? offset < firstOffset
        : this.name === "state" && offset < latest.get(subject);
      assert(mayGo, `${this.name} lost offset ${offset}`);
      gone++;
    }
    this.checkedTo = this.highest;
    return gone;
  }
}

/** Throws at the first broken promise, and otherwise tells what the rounds went through. */
export async function crashRounds(rounds, seed) {
  await using dir = await tempDir();
  const options = { hostname: "127.0.0.1", port: 0, dataDir: dir.path, logs: LOGS };
  const witnesses = Object.keys(LOGS).map((name) => new Witness(name));
  const moments = seeded(seed), contents = seeded(seed + 1);
  let interrupted = 0;
  for (let round = 0;; round++) {
    await using relay = spawn(Deno.execPath(), ["run", "-A", RELAY, JSON.stringify(options)]);
    const [, url] = await started(relay, /ready (\S+) /);
    const client = await connect(url, { reconnect: false, onError() {} });
    await using _close = { [Symbol.asyncDispose]: () => client.close().catch(() => {}) };

    const isLast = round === rounds;
    const gone = await Promise.all(witnesses.map((witness) => witness.check(client, isLast)));
    if (isLast) {
      const messages = witnesses.reduce((sum, witness) => sum + witness.known.size, 0);
      return { messages, interrupted, compacted: gone[1], dropped: gone[2] };
    }
    // A publisher sends again what was not acknowledged. It must not be stored twice.
    for (const witness of witnesses) {
      interrupted += witness.unsure.size;
      await Promise.all([...witness.unsure].map((unit) => witness.send(client, unit)));
    }

    // The moment is a count of acknowledgements and then a short delay, on any speed of machine.
    let acksLeft = 1 + moments(MAX_ACKS_PER_ROUND), killed;
    const delayMs = moments(4);
    const kill = () =>
      new Promise((done) => setTimeout(() => done(relay.stop("SIGKILL")), delayMs));
    const write = async (witness) => {
      try {
        while (acksLeft > -MAX_ACKS_PER_ROUND) {
          await witness.send(client, witness.nextUnit(contents));
          if (--acksLeft === 0) killed = kill();
        }
      } catch (error) {
        if (!killed || !["connection_lost", "closed"].includes(error.code)) throw error;
      }
    };
    await Promise.all(witnesses.flatMap((w) => Array(WRITERS_PER_LOG).fill(w)).map(write));
    await killed;
  }
}

if (import.meta.main) {
  const [rounds = 500, seed = Date.now() % 2 ** 31] = Deno.args.map(Number);
  if (!Number.isInteger(rounds) || rounds < 1 || !Number.isInteger(seed)) {
    console.error("usage: crash_rounds.ts [ROUNDS] [SEED]");
    Deno.exit(2);
  }
  console.log(`${rounds} rounds with seed ${seed}`);
  console.log("Passed:", await crashRounds(rounds, seed));
}
