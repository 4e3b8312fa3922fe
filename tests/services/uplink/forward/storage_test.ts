// What forwarding keeps on disk: its checkpoint, and the messages that it sets aside.
import { RelayError } from "../../../../mod.ts";
import { AsideFolder } from "../../../../src/services/uplink/forward/aside_folder.ts";
import { Checkpoint } from "../../../../src/services/uplink/forward/checkpoint.ts";
import { Epochs } from "../../../../src/services/uplink/forward/epochs.ts";
import { loadCheckpoint } from "../../../../src/services/uplink/forward/log_checkpoint.ts";
import {
  assert,
  assertEquals,
  assertMatch,
  assertRejects,
  assertThrows,
} from "../../../support/assert.ts";
import { tempDir } from "../../../support/processes.ts";

const golden = (name) => Deno.readTextFileSync(new URL(`../../../golden/${name}`, import.meta.url));
const SAVED = JSON.parse(golden("forward_checkpoint_v1.json"));
const bytes = (text) => new TextEncoder().encode(text);

Deno.test("A checkpoint of version 1 is read and written as it was, and a newer one refused", async () => {
  const saves = [];
  const checkpoint = new Checkpoint(SAVED, (saved) => Promise.resolve(saves.push(saved)));
  assertEquals([checkpoint.confirmed, checkpoint.marks.get("SENSORS").seq], [120, 4711]);
  await checkpoint.settle();
  assertEquals(saves, [SAVED]);
  assertThrows(() => new Checkpoint({ ...SAVED, version: 2 }), RelayError, "not of version 1");
});

Deno.test("A saved checkpoint covers all that may be sent, with few saves", async () => {
  const saves = [];
  const checkpoint = new Checkpoint(undefined, (saved) => Promise.resolve(saves.push(saved)));
  for (let offset = 1; offset <= 10_000; offset++) {
    await checkpoint.reserve(offset);
    assert(saves.at(-1).sentUpTo >= offset);
    checkpoint.sentUpTo = offset;
  }
  assertEquals(saves.length, 3);
  await checkpoint.settle();
  assertEquals(saves.at(-1).sentUpTo, 10_000);
});

Deno.test("A checkpoint that cannot be read or saved is reported, and stops nothing", async () => {
  const errors = [], fail = () => Promise.reject(new Error("No space left"));
  const log = { firstOffset: 5, lastOffset: 9, loadNote: fail, saveNote: fail };
  const checkpoint = await loadCheckpoint(log, { error: (message) => errors.push(message) });
  await checkpoint.reserve(9);
  assertEquals([checkpoint.confirmed, errors.length], [4, 2]);
});

Deno.test("The set-aside folder keeps a message once, and refuses more when it is full", async () => {
  await using dir = await tempDir();
  const folder = new AsideFolder(`${dir.path}/set-aside/data`, 1);
  const entry = {
    offset: 7,
    time: 1_770_000_000_000,
    subject: "sensor.a",
    headers: bytes("NATS/1.0\r\nUnit: C\r\n\r\n"),
    payload: bytes("21.5"),
  };
  const { file, isNew } = await folder.keep("e1", entry, "too large");
  // Whatever reads version 1 finds the same fields.
  const asBefore = { ...JSON.parse(golden("set_aside_v1.json")), version: 2 };
  assertEquals([isNew, JSON.parse(await Deno.readTextFile(file))], [true, asBefore]);
  assertEquals(await folder.keep("e1", entry, "too large"), { file, isNew: false });
  const keepAnother = () => folder.keep("e1", { ...entry, offset: 8 }, "too large");
  await assertRejects(keepAnother, RelayError, "the folder is full");
  await Deno.remove(file);
  assert((await keepAnother()).isNew);
});

Deno.test("A set-aside file of version 2 is as it was, and leaves one of version 1 alone", async () => {
  await using dir = await tempDir();
  await Deno.writeTextFile(`${dir.path}/e1-7.json`, golden("set_aside_v1.json"));
  const { file } = await new AsideFolder(dir.path).keep("e1", {
    offset: 8,
    time: 1_770_000_000_000,
    subject: "sensor.\xff",
    headers: Uint8Array.from("NATS/1.0\r\nUnit: \xb0C\r\n\r\n", (char) => char.charCodeAt(0)),
    payload: Uint8Array.of(255, 0),
  }, "its subject is not UTF-8");
  assertEquals(await Deno.readTextFile(file), golden("set_aside_v2.json"));
  assertEquals(await Deno.readTextFile(`${dir.path}/e1-7.json`), golden("set_aside_v1.json"));
});

Deno.test("A checkpoint past the log's end is reported, and skips no new message", async () => {
  const errors = [];
  const log = { firstOffset: 1, lastOffset: 100, loadNote: () => Promise.resolve(SAVED) };
  const checkpoint = await loadCheckpoint(log, { error: (_, fields) => errors.push(fields) });
  assertEquals([checkpoint.confirmed, errors[0].first, errors[0].last], [100, 101, 120]);
});

Deno.test("A checkpoint that could not be saved is saved at the next chance, though unchanged", async () => {
  const saves = [];
  let isFull = true;
  const saveNote = (_, value) =>
    isFull ? Promise.reject(new Error("No space left")) : Promise.resolve(saves.push(value));
  const log = { firstOffset: 1, lastOffset: 9, loadNote: () => Promise.resolve(), saveNote };
  const checkpoint = await loadCheckpoint(log, { error() {} });
  checkpoint.sentUpTo = 9;
  await checkpoint.settle();
  isFull = false;
  await checkpoint.settle();
  assertEquals(saves.map(({ sentUpTo }) => sentUpTo), [9]);
});

const EPOCHS = JSON.parse(golden("forward_epochs_v1.json"));

/** A log with offsets 1 to 150, whose one note is `note.value`. */
function logWith(note, more = {}) {
  return {
    epoch: "0123456789abcdef",
    firstOffset: 1,
    lastOffset: 150,
    loadNote: () => Promise.resolve(note.value),
    saveNote: (_, value) => Promise.resolve(note.value = structuredClone(value)),
    ...more,
  };
}

Deno.test("Epochs of version 1 are read and extended, and a newer version refused", async () => {
  const note = { value: EPOCHS }, epochs = await Epochs.begin(logWith(note), "till");
  assertEquals([100, 101, 150, 151].map((at) => epochs.at(at).name), [
    "shop",
    "kiosk",
    "kiosk",
    "till",
  ]);
  assertEquals(note.value, { version: 1, epochs: [...EPOCHS.epochs, epochs.at(151)] });
  assertMatch(epochs.at(151).epoch, /^01234567[0-9a-f]{8}$/);
  const newer = logWith({ value: { ...EPOCHS, version: 2 } });
  await assertRejects(() => Epochs.begin(newer, "till"), RelayError, "not of version 1");
});

Deno.test("A log from before epochs keeps its backlog's ids, and a lost note gives new ones", async () => {
  const old = await Epochs.begin(logWith({}), "shop");
  assertEquals([150, 151].map((at) => old.at(at).epoch === "0123456789abcdef"), [true, false]);
  const errors = [], damaged = logWith({}, { loadNote: () => Promise.reject(new Error("bad")) });
  const lost = await Epochs.begin(damaged, "shop", { error: (text) => errors.push(text) });
  assertEquals([lost.at(1).epoch === "0123456789abcdef", errors.length], [false, 1]);
});

Deno.test("The note of epochs stays within its limit, and no start reuses an epoch", async () => {
  const note = {}, seen = new Set();
  for (let lastOffset = 1; lastOffset <= 1010; lastOffset++) {
    const epochs = await Epochs.begin(logWith(note, { lastOffset }), "shop");
    seen.add(epochs.at(lastOffset + 1).epoch);
  }
  assertEquals([note.value.epochs.length, seen.size], [1000, 1010]);
  await Epochs.begin(logWith(note, { firstOffset: 1011, lastOffset: 1010 }), "shop");
  assertEquals(note.value.epochs.length, 18);
});
