// The events and packed messages of MQTT's journal. A record's checksum guards them, so sound ones
// must come back exactly, and damaged ones need only end soon and take little memory.
import { Block } from "../../../src/core/message/block.ts";
import { composeMessage } from "../../../src/core/message/message_view.ts";
import { MessageList, Run } from "../../../src/core/message/message_list.ts";
import { eventsIn, putEvent } from "../../../src/protocols/mqtt/state/events.ts";
import { pack, unpack } from "../../../src/protocols/mqtt/state/packed.ts";
import { bytesOf, textOf } from "../../core/message/batch/envelopes.ts";
import { assert } from "../../support/assert.ts";
import { mutate } from "../mutate.ts";
import { assertSame } from "../same.ts";

const BYTES = String.fromCharCode(...Array(256).keys()).repeat(2);
const NUMBERS = [0, 1, -1, 0.5, 65_535, 2 ** 32, 1798522768847, Number.MAX_SAFE_INTEGER];

const listOf = (length, make) => Array.from({ length }, make);
const textFrom = ({ below, oneIn }) => BYTES.substr(below(256), below(oneIn(20) ? 400 : 12));

/** An input is the JSON of a list, which is written and read back, and then damaged half the time. */
function targetOf(make, write, read) {
  return {
    generate: (random) => JSON.stringify(listOf(1 + random.below(4), () => make(random))),
    check(input, random) {
      const items = JSON.parse(input), stored = write(items), skipped = random.below(items.length);
      assertSame(read(stored, skipped, items.length - skipped), items.slice(skipped));
      if (random.oneIn(2)) return "accepted";
      try {
        read(mutate(random, stored), skipped, items.length - skipped);
      } catch (error) {
        if (!(error instanceof RangeError)) throw error;
      }
      return "refused";
    },
  };
}

export const mqttEventsTarget = targetOf(
  (random) => ({
    kind: 1 + random.below(14),
    numbers: listOf(random.below(6), () => random.pick(NUMBERS)),
    text: textFrom(random),
  }),
  (events) => {
    const block = new Block(512);
    for (const { kind, numbers, text } of events) {
      putEvent(block, kind, numbers, kind % 2 ? bytesOf(text) : text);
    }
    return textOf(block.view());
  },
  (stored, skipped) => {
    const events = [];
    for (const event of eventsIn(composeMessage("", bytesOf(stored)))) {
      assert(events.push(event) <= stored.length, "There are more events than bytes");
    }
    return events.slice(skipped);
  },
);

/** A message is its subject, reply subject, headers and payload. */
export const mqttPackedTarget = targetOf(
  (random) => listOf(4, () => random.oneIn(4) ? "" : textFrom(random)),
  (messages) => {
    const list = new MessageList(messages.length), { view } = list, block = new Block(0);
    block.grow(messages.flat().join("").length + 2);
    view.point(block.bytes, block.words);
    const put = (text) => (block.putWire(text), block.length);
    for (const [subject, reply, headers, payload] of messages) {
      view.subjectStart = block.length;
      view.replyStart = view.subjectEnd = put(subject);
      view.headerStart = view.replyEnd = put(reply);
      view.payloadStart = put(headers);
      view.payloadEnd = put(payload);
      list.put(list.count++, view);
    }
    return textOf(pack(new Run(list, 0).slice(0, list.count)));
  },
  (stored, skipped, count) => {
    const { messages, from, to } = unpack(stored, skipped, count);
    return listOf(to - from, (_, i) => {
      const message = messages.at(from + i);
      const body = [message.headers(), message.payload()].map(textOf);
      return [message.subject(), message.reply() ?? "", ...body];
    });
  },
);
