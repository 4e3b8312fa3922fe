// The writer tells of a sync only once its next write has started, which must change no outcome.
import { composeMessage } from "../../../src/core/message/message_view.ts";
import { INTERNAL } from "../../../src/core/registry/origin.ts";
import { Log, PLAIN } from "../../../src/services/logs/log.ts";
import { Receipt } from "../../../src/services/logs/receipt.ts";
import { gate, nextFailure, open, range, RECORD_BYTES, seeded, textOf } from "../../log/harness.ts";
import { SimulatedDisk } from "../../log/simulated_disk.ts";
import { assert, assertEquals } from "../../support/assert.ts";

/** Publishes as the tap does, and lists each answer as its reply subject and its offset or error. */
function publisher(storage, onAnswer = (_offset) => {}) {
  const answers = [];
  const answerer = {
    acknowledge({ words }, start, end, offset) {
      answers.push([new TextDecoder().decode(words.buffer.slice(start, end)), offset]);
      onAnswer(offset);
    },
    refuse: ({ reply }, { code }) => (answers.push([reply, code]), onAnswer(undefined)),
    flush() {},
  };
  const log = new Log(storage, [], answerer);
  function publish(reply, id?) {
    const message = composeMessage("s", reply, { reply });
    const receipt = new Receipt(answerer, INTERNAL, log.name, 1, reply.length);
    receipt.add(message);
    log.take(message, PLAIN, INTERNAL, { id }, receipt);
    receipt.settle();
  }
  return { publish, answers };
}

const NEXT_STEPS = [
  ["the next write", "write", {}],
  ["a new segment", "rename", { segmentBytes: 2 * RECORD_BYTES }],
  ["retention", "remove", { segmentBytes: RECORD_BYTES / 2, maxBytes: RECORD_BYTES }],
];

for (const [step, operation, settings] of NEXT_STEPS) {
  Deno.test(`An acknowledgement does not wait for ${step}`, async () => {
    const disk = new SimulatedDisk();
    await using opened = await open(disk, settings);
    const { publish, answers } = publisher(opened.log), sync = gate(disk, "sync");
    for (const offset of range(1, 2)) publish(textOf(offset));
    await sync.reached;
    for (const offset of range(3, 8)) publish(textOf(offset));
    const next = gate(disk, operation);
    sync.open();
    await next.reached;
    const answered = answers.length, synced = opened.log.lastOffset;
    next.open();
    assert(synced >= 2);
    assertEquals(answered, synced);
  });
}

Deno.test("A failed write fails neither the message synced before it, nor its duplicate", async () => {
  const disk = new SimulatedDisk();
  await using opened = await open(disk);
  const { publish, answers } = publisher(opened.log), sync = gate(disk, "sync");
  publish("stored", "id");
  await sync.reached;
  publish("lost");
  publish("duplicate", "id");
  disk.capacity = disk.used;
  sync.open();
  await nextFailure(opened.log);
  assertEquals(answers, [["stored", 1], ["lost", "storage_failed"], ["duplicate", 1]]);
});

Deno.test("Each publish gets one true answer, amid disk errors, new segments and a close", async () => {
  for (let seed = 1; seed <= 150; seed++) {
    const random = seeded(seed), disk = new SimulatedDisk();
    const retention = seed % 2 ? { maxBytes: 4 * RECORD_BYTES } : {};
    const opened = await open(disk, { segmentBytes: 3 * RECORD_BYTES, ...retention });
    const synced = new Set(), early = [], halfway = Promise.withResolvers();
    let sent = 0;
    const send = () => sent < 60 && publish(textOf(++sent));
    const noteSynced = () => {
      for (const path of disk.paths()) {
        const texts = disk.files.get(path).synced.toString("latin1").match(/message \d{7}/g);
        for (const text of texts ?? []) synced.add(text);
      }
    };
    // Whoever is answered appends at once, from inside the writer's call.
    const { publish, answers } = publisher(opened.log, (offset) => {
      const [text] = answers.at(-1);
      noteSynced();
      if (offset && !synced.has(text)) early.push(text);
      if (answers.length === 30) halfway.resolve();
      send();
    });
    disk.before = (operation) => {
      noteSynced();
      if (random() < 0.2) send();
      if (operation !== "truncate" && random() < 0.05) throw new Error("I/O error");
    };
    send();
    await halfway.promise;
    await opened.close();
    const offsets = answers.map(([, outcome]) => outcome).filter(Number.isInteger);
    assertEquals(early, [], `seed ${seed}`);
    assertEquals(answers.map(([text]) => text).sort(), range(1, sent).map(textOf), `seed ${seed}`);
    assertEquals(offsets, range(1, opened.log.lastOffset), `seed ${seed}`);
  }
});
