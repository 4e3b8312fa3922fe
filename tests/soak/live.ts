// Traffic that is delivered at most once. Nothing may be lost but to a kill or a fault on the link.
import { kindsAt } from "./clients.ts";
import { textOf } from "./ledger.ts";

/** One writer, read by a client of every kind and by a queue group. `codec` makes it batch. */
export async function fanOut(life, random, kind, codec?) {
  const name = codec ?? kind, subject = `live.${life.id}.${name}`;
  const sequences = [], group = life.sequence("shared in a queue group", `the group of ${name}`);
  // Members take turns, so their messages are put back in order here.
  const early = new Set();
  for (const readerKind of kindsAt(life.site)) {
    const reader = await life.open(readerKind);
    const sequence = life.sequence(codec ? "batched" : "live", `${name} to ${readerKind}`);
    sequences.push(sequence);
    reader.subscribe(`${subject}.*`, (text) => sequence.read(text));
    reader.subscribe(`${subject}.>`, (text) => {
      const number = parseInt(text), isNew = number >= group.next && !early.has(number);
      life.ledger.expect(isNew, `A duplicate in ${group.name}: ${number}`);
      for (early.add(number); early.delete(group.next);) group.see(group.next);
    }, "workers");
    await reader.flush();
  }
  const writer = await life.open(kind);
  let sent = 0;
  const burst = (to) => {
    for (let i = random.below(40); i >= 0; i--) {
      to.publish(`${subject}.${random.below(500)}`, textOf(sent++));
    }
  };
  try {
    await life.repeat(150, async () => {
      if (codec) await writer.skerry.withBatch(burst, { compression: codec });
      else burst(writer);
    });
  } finally {
    await life.settle([...sequences, group], sent);
  }
}

/** The readings are 0, 1, 2…, so a summary tells exactly which of them it stands for. */
export async function meter(life, random) {
  const client = await life.open("skerry"), subject = `meter.${life.id}`;
  const sequences = ["100ms", "1s"].map((window) => {
    const sequence = life.sequence("summarised", `the ${window} rollup`);
    client.subscribe(`rollup.${window}.${subject}`, (text) => {
      const { count, sum, min, max, last } = JSON.parse(text);
      const isRight = max === min + count - 1 && last === max && sum === count * (min + max) / 2;
      life.ledger.expect(isRight, `A wrong summary in ${sequence.name}: ${text}`);
      sequence.see(min, count);
    });
    return sequence;
  });
  let sent = 0;
  await life.repeat(40, () =>
    client.skerry.withBatch((batch) => {
      for (let i = random.below(30); i >= 0; i--) batch.publish(subject, `${sent++}`);
    }, { compression: random.pick(["zstd", undefined]) }));
  await life.settle(sequences, sent);
}

/** Live messages between the site and a client `atHub`, `way` being "up" or "down". */
export async function acrossLink(life, atHub, way) {
  const { site, ledger } = life, subject = `${way}.${life.id}`, client = await life.open("stock");
  const sequence = life.sequence("across the link", `the link ${way}`);
  let sent = 0, lastCalm = null;
  const isStillCalm = () => lastCalm !== null && lastCalm === site.calm;
  const receive = (text) => {
    const [number, calm] = JSON.parse(text);
    // A gap needs a fault since the message before it was sent.
    if (number > sequence.next && !isStillCalm()) {
      ledger.count("live, and lost to a link fault", number - sequence.next);
      sequence.next = number;
    }
    sequence.see(number);
    lastCalm = calm;
  };
  const subscription = way === "up"
    ? atHub.subscribe(subject, (message) => receive(message.text()))
    : client.subscribe(subject, receive);
  const send = () =>
    (way === "up" ? client : atHub).publish(subject, JSON.stringify([sent++, site.calm]));
  await life.repeat(20, send);
  await life.until(() => isStillCalm() || send(), `the link ${way} to recover`);
  await life.settle([sequence], sent);
  subscription.unsubscribe();
}
