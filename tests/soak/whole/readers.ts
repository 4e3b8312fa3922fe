// The programs and devices that read, each with its account.
import { setTimeout as sleep } from "node:timers/promises";
import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { Kvm } from "@nats-io/kv";
import { Device, kept } from "../../protocols/mqtt/device.ts";
import { Faithful } from "../../protocols/mqtt/faithful.ts";
import { eventsOf } from "../../protocols/rest/harness.ts";
import { times } from "../../support/test_relay.ts";
import { dialStock } from "../clients.ts";
import { textOf } from "../ledger.ts";
import { PREFIX } from "./box.ts";
import { Account, KEYS } from "./model.ts";
import { TIMEOUT_MS } from "./writers.ts";

const SECOND_NS = 1e9;
/** Each has a device that listens to it. */
const HEARD = ["tele.qos1", "tele.qos2", "chat.qos2", "cmd.all"];
export const under = (flows, ...roots) =>
  flows.filter(({ subject }) => roots.includes(subject.split(".")[0]));

/** Makes what the site's programs need, once: from then on it must outlast every fault. */
export async function furnish(box) {
  const nc = await dialStock(box.url), { streams, consumers } = await jetstreamManager(nc);
  const queue = { retention: "workqueue", duplicate_window: 60 * SECOND_NS };
  await streams.add({ name: "JOBS", subjects: ["jobs.>"], ...queue });
  const config = { durable_name: "worker", ack_policy: "explicit", ack_wait: 2 * SECOND_NS };
  for (const stream of ["JOBS", "tele"]) await consumers.add(stream, config);
  await new Kvm(nc).create("state");
  await nc.close();
  for (const subject of HEARD) {
    const device = await Device.open(box.ports.mqtt);
    await device.connect(kept(`hears ${subject}`));
    await device.subscribe(subject.replace(".", "/"), { qos: 2 });
    await device.leave();
  }
}

/** Follows a log as a browser does. After a restore it starts anew, and so audits all of the log. */
function followEvents(shift, name, log, open, take) {
  let place;
  const begin = () => place = { lastId: undefined, account: shift.accounts[name] = open() };
  begin();
  shift.onRestore.push(begin);
  shift.read(name, async (goesOn, signal) => {
    const mine = place, headers = mine.lastId ? { "Last-Event-ID": mine.lastId } : {};
    const response = await fetch(`${shift.box.restUrl}/sub/>?log=${log}`, { headers, signal });
    await using events = await eventsOf(response);
    // A read that waits on a quiet stream must end too.
    signal.addEventListener("abort", events[Symbol.asyncDispose]);
    if (mine.lastId) shift.ledger.count("event streams resumed");
    while (goesOn()) {
      const event = await events.next();
      if (!event || event.event) throw new Error(`The events ended: ${JSON.stringify(event)}`);
      mine.lastId = events.lastId;
      take(mine.account, event);
    }
  });
}

/** A message may come again until its acknowledgement is confirmed, and never after. */
function work(shift, name, stream, flows) {
  const { ledger } = shift, options = { isOnce: false, isOrdered: false };
  const account = shift.accounts[name] = new Account(ledger, name, flows, options);
  let done = new Set(), sequences = new Map();
  shift.onRestore.push(() => [done, sequences] = [new Set(), new Map()]);
  shift.read(
    name,
    shift.stock(0, async (nc) => {
      const consumer = await jetstream(nc, { timeout: TIMEOUT_MS }).consumers.get(stream, "worker");
      const [confirmed, stored] = [done, sequences];
      return async () => {
        const acks = [];
        for await (const message of await consumer.fetch({ max_messages: 50, expires: 1000 })) {
          const { subject, seq } = message, number = parseInt(message.string());
          ledger.expect(!confirmed.has(seq), `${name} got ${seq} again after its confirmed ack`);
          const flow = flows.find((each) => each.subject === subject), key = `${subject} ${number}`;
          const isCopy = (stored.get(key) ?? seq) !== seq;
          const mayRepeat = !flow?.hasIds || flow.repeatable.has(number);
          ledger.expect(!isCopy || mayRepeat, `${stream} stored ${key} twice`);
          stored.set(key, seq);
          account.read(subject, message.string());
          // One that gets no answer is delivered again. It is not awaited, as a full disk gives none.
          acks.push(message.ackAck().then((isAcked) => isAcked && seq, () => false));
        }
        // The next pull begins after these, so none of its deliveries can have crossed an ack.
        for (const seq of await Promise.all(acks)) if (seq) confirmed.add(seq);
      };
    }),
  );
}

/** A device with a stored session and a bad connection. */
function listen(shift, flow, random) {
  const { subject } = flow, name = `${subject} heard by a session`;
  // What does not come from an MQTT client has no QoS 2.
  const options = { isOnce: subject.endsWith("qos2") };
  const account = shift.accounts[name] = new Account(shift.ledger, name, [flow], options);
  let restores = 0;
  shift.onRestore.push(() => restores++);
  shift.read(name, async () => {
    // It must forget its open packet ids at a restore, since the relay gives them out again.
    const era = restores;
    await using device = new Faithful(`hears ${subject}`, 5, shift.box.ports.mqtt);
    device.shouldCut = () => random.oneIn(300);
    device.heard = { push: (text) => account.read(subject, text) };
    for (let turn = 1; era === restores && shift.isReading && !shift.ledger.failure; turn++) {
      // The device takes a long silence for a fault, which a link that is down would cause.
      if (turn % 100 === 0 && device.unfinished === 0) device.publish("alive", "", 1);
      await sleep(50);
    }
  });
}

/** A summary must hold each reading from its least to its greatest, once. */
function readSummary(meter, account, { data }) {
  const { min, max, count, sum, partial } = JSON.parse(data), { ledger } = account;
  const numbers = times(max - min + 1, (i) => min + i), lacking = numbers.length - count;
  ledger.expect(lacking >= 0, `A summary counts a reading twice: ${data}`);
  ledger.expect(lacking > 0 || sum === count * (min + max) / 2, `A wrong sum in ${data}`);
  // One that lacks too many accounts for none, so only a fault can excuse it.
  if (lacking > numbers.filter((n) => meter.forgiven.has(n)).length) return;
  // After a crash, a window may be published again.
  for (const n of numbers) if (!partial || !account.has("meter", n)) account.see("meter", n);
}

export function startReaders(shift, meter, random) {
  const { ledger, flows, hubFlows } = shift, commands = under(hubFlows, "cmd");
  const events = (name, log, flows, take) =>
    followEvents(shift, name, log, () => new Account(ledger, name, flows), take);
  const read = (account, { subject, data }) =>
    account.read(subject.replace(`${PREFIX}.`, ""), data);
  events("events of a log", "tele", under(flows, "tele"), read);
  events("events of a mirror", "CMD", commands, read);
  events("readings in summaries", "sums", [meter], (...args) => readSummary(meter, ...args));
  work(shift, "consumed from a log", "tele", under(flows, "tele"));
  work(shift, "consumed from a work queue", "JOBS", under(flows, "jobs"));
  for (const flow of [...flows, ...hubFlows]) {
    if (HEARD.includes(flow.subject)) listen(shift, flow, random());
  }
}

/** Waits until each key of the mirrored bucket is at least as new as the hub's is now. */
export async function checkPrices(shift) {
  const [{ acknowledged }] = under(shift.hubFlows, "prices"), nc = await dialStock(shift.box.url);
  try {
    const bucket = await new Kvm(jetstream(nc, { timeout: TIMEOUT_MS })).open("prices");
    for (let n = Math.max(0, acknowledged - KEYS); n < acknowledged; n++) {
      await shift.until(async () => {
        const text = (await bucket.get(`k${n % KEYS}`))?.string(), number = parseInt(text);
        return number >= n && number % KEYS === n % KEYS && text === textOf(number);
      }, `price ${n} in the mirrored bucket`);
      shift.ledger.count("values of a mirrored bucket");
    }
  } finally {
    await nc.close();
  }
}
