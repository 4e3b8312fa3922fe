// The programs and devices that publish. Each sends a message until it is acknowledged.
import { setTimeout as sleep } from "node:timers/promises";
import { jetstream } from "@nats-io/jetstream";
import { Kvm } from "@nats-io/kv";
import { pack } from "../../core/message/batch/envelopes.ts";
import { Device } from "../../protocols/mqtt/device.ts";
import { Faithful } from "../../protocols/mqtt/faithful.ts";
import { textOf } from "../ledger.ts";
import { PREFIX } from "./box.ts";
import { Flow, isLatest, KEYS } from "./model.ts";

export const TIMEOUT_MS = 20_000;
const PAUSE_MS = 50;

function overNats(shift, flow) {
  return shift.stock(PAUSE_MS, (nc) => async () => {
    const [n] = flow.pending(), options = { msgID: `${flow.subject}.${n}`, timeout: TIMEOUT_MS };
    await jetstream(nc).publish(flow.subject, textOf(n), options);
    flow.confirm();
  });
}

function inBatches(shift, flow, random) {
  return shift.stock(4 * PAUSE_MS, (nc) => async () => {
    const { subject } = flow, numbers = flow.pending(1 + random.below(12));
    const batch = pack(numbers.map((n) => ({ subject, payload: textOf(n) })), "zstd");
    const options = { msgID: `${subject}.${numbers[0]}`, timeout: TIMEOUT_MS };
    await jetstream(nc).publish("$SKERRY.BATCH", batch, options);
    flow.confirm();
  });
}

function overHttp({ box }, flow) {
  return async () => {
    const [n] = flow.pending();
    const response = await fetch(`${box.restUrl}/pub/${flow.subject}`, {
      method: "POST",
      body: textOf(n),
      headers: { "Idempotency-Key": `${flow.subject}.${n}` },
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    const answer = await response.text();
    if (response.status !== 200) throw new Error(`${response.status} ${answer}`);
    flow.confirm();
    await sleep(PAUSE_MS);
  };
}

/** It speaks version 4, in which a refusal is a closed connection, and so never looks like an ack. */
function overMqtt(qos) {
  return (shift, flow, random) => async () => {
    const topic = flow.subject.replace(".", "/");
    await using device = new Faithful(flow.subject, 4, shift.box.ports.mqtt);
    for (; shift.isWriting; await sleep(3 * PAUSE_MS)) {
      for (const n of flow.pending(1 + random.below(5))) device.publish(topic, textOf(n), qos);
      await shift.until(() => device.unfinished === 0, `an acknowledgement of ${topic}`);
      flow.confirm();
    }
  };
}

/** A key is read before each write, so that no later value can cover a lost one. */
function expectLatest({ ledger }, flow, next, text) {
  const problem = `Before message ${next} of ${flow.subject}, its key held "${text}"`;
  ledger.expect(isLatest(flow, next, text), problem);
  ledger.count(`values of ${flow.subject}`);
}

function toBucket(shift, flow) {
  return shift.stock(PAUSE_MS, async (nc) => {
    const bucket = await new Kvm(jetstream(nc, { timeout: TIMEOUT_MS })).open("state");
    return async () => {
      const [n] = flow.pending(), key = `k${n % KEYS}`;
      expectLatest(shift, flow, n, (await bucket.get(key))?.string());
      await bucket.put(key, textOf(n));
      flow.confirm();
    };
  });
}

function retained(shift, flow) {
  return async () => {
    const [n] = flow.pending(), topic = `shelf/${n % KEYS}`;
    const device = await Device.open(shift.box.ports.mqtt);
    try {
      await device.connect();
      await device.subscribe(topic);
      const [kept] = await device.drain();
      expectLatest(shift, flow, n, kept?.payload.toString());
      device.send({ cmd: "unsubscribe", messageId: 100, unsubscriptions: [topic] });
      await device.expect("unsuback");
      const reason = await device.publish(topic, textOf(n), { qos: 1, retain: true });
      if (reason >= 0x80) throw new Error(`Refused with reason ${reason}`);
      flow.confirm();
    } finally {
      await device.close();
    }
    await sleep(2 * PAUSE_MS);
  };
}

const SOURCES = { nats: overNats, batch: inBatches, http: overHttp };
const DEVICES = { qos1: overMqtt(1), qos2: overMqtt(2) };

/** Adds the flows to `shift`, and gives the function that starts their writers. */
export function planWriters(shift, atHub, random) {
  const writers = [
    ...["tele", "bulk", "jobs"].flatMap((root) =>
      Object.entries({ ...SOURCES, ...DEVICES })
        .map(([kind, make]) => [new Flow(`${root}.${kind}`, kind !== "qos1"), make])
    ),
    // It goes to no log, so a session alone keeps it.
    [new Flow("chat.qos2"), DEVICES.qos2],
    [new Flow("bucket"), toBucket],
    [new Flow("retained"), retained],
  ];
  const commands = new Flow("cmd.all"), prices = new Flow("prices");
  shift.flows.push(...writers.map(([flow]) => flow));
  shift.hubFlows.push(commands, prices);

  const fromHub = (flow, subjectOf) => async () => {
    const [n] = flow.pending();
    await atHub.append(subjectOf(n), textOf(n), { id: `${n}`, timeoutMs: 5000 });
    flow.confirm();
    await sleep(2 * PAUSE_MS);
  };
  return () => {
    for (const [flow, make] of writers) shift.write(flow.subject, make(shift, flow, random()));
    shift.write("commands", fromHub(commands, () => `${PREFIX}.cmd.all`));
    shift.write("prices", fromHub(prices, (n) => `$KV.prices.k${n % KEYS}`));
  };
}

/** Readings that are their own numbers, so that a summary tells which ones it holds. */
export function startMeter(shift, flow) {
  shift.write(
    "the meter",
    shift.stock(PAUSE_MS, (nc) => async () => {
      // It is never sent again, since a rollup would count both copies.
      const n = flow.sent++;
      flow.forgiven.add(n);
      nc.publish(flow.subject, `${n}`);
      await nc.flush();
      flow.forgiven.delete(n);
      flow.confirm();
    }),
  );
}
