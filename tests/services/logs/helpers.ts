import { connect, startRelay } from "../../../mod.ts";
import { checksumOf } from "../../../src/core/message/batch/format.ts";
import { Packer } from "../../../src/core/message/batch/packer.ts";
import { toWire } from "../../../src/core/message/text.ts";
import { assertEquals, assertRejects } from "../../support/assert.ts";
import { tempDir } from "../../support/processes.ts";

export const ONE_LOG = { events: { subjects: ["e.>"] } };

/** A relay with `logs` in a folder of its own, and a client. `restart` keeps the port. */
export async function startSite(logs = ONE_LOG, more = {}, login = {}) {
  const dir = await tempDir(), lines = [], errors = [];
  const logging = { write: (line) => lines.push(line) };
  const options = { hostname: "127.0.0.1", dataDir: dir.path, logs, logging, ...more };
  const relay = await startRelay({ ...options, port: 0 });
  const site = {
    relay,
    lines,
    errors,
    path: dir.path,
    client: await connect(relay.url, { ...login, onError: (error) => errors.push(error) }),
    stats: (name = "events") => site.relay.stats().logs[name],
    read: (options = {}, name = "events") => Array.fromAsync(site.client.log(name).replay(options)),
    async restart(whileDown = () => {}) {
      await site.client.close();
      await site.relay.close();
      await whileDown();
      site.relay = await startRelay({ ...options, port: relay.port });
      site.client = await connect(relay.url, login);
    },
    async [Symbol.asyncDispose]() {
      await site.client.close();
      await site.relay.close();
      await dir[Symbol.asyncDispose]();
    },
  };
  return site;
}

/** An envelope of `[subject, payload]` pairs. */
export function pack(messages, codec = "zstd") {
  const packer = new Packer();
  for (const [subject, payload] of messages) packer.add(toWire(subject), payload);
  return packer.pack(codec);
}

/** Makes an envelope state another count, under a checksum that is right. */
export function withFalseCount(envelope, count) {
  const words = new DataView(envelope.buffer);
  words.setUint32(12, count, true);
  words.setUint32(4, checksumOf(envelope), true);
  return envelope;
}

/** `count` messages that compress well, taking turns among `subjects`. */
export function readings(count, subjects = ["e.a", "e.b"]) {
  return Array.from({ length: count }, (_, i) => [
    subjects[i % subjects.length],
    `{"reading":${i},"unit":"degrees Celsius"}`,
  ]);
}

export const range = (first, last) => Array.from({ length: last - first + 1 }, (_, i) => first + i);
export const offsetsOf = (records) => records.map((record) => record.offset);
export const pairsOf = (records) => records.map((record) => [record.subject, record.text()]);

export async function assertFails(run, code, includes?) {
  const error = await assertRejects(run, Error, includes);
  assertEquals(error.code, code, error.message);
  return error;
}
