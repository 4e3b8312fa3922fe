// MQTT's journal without the records that the log has skipped as damaged. A session must still be
// owed each unacknowledged message whose record is left, and must be able to finish its queue.
import { MessageList, Run } from "../../../src/core/message/message_list.ts";
import { composeMessage } from "../../../src/core/message/message_view.ts";
import { EVENT } from "../../../src/protocols/mqtt/state/events.ts";
import { pack } from "../../../src/protocols/mqtt/state/packed.ts";
import { restore } from "../../../src/protocols/mqtt/state/restore.ts";
import { Sessions } from "../../../src/protocols/mqtt/state/sessions.ts";
import { Store } from "../../../src/protocols/mqtt/state/store.ts";
import { textOf } from "../../core/message/batch/envelopes.ts";
import { assert } from "../../support/assert.ts";
import { assertSame } from "../same.ts";

const KEY = 7, PACKED = textOf(pack(new Run(MessageList.of(composeMessage("a", "1")), 0)));
const eventOf = (kind, numbers, text = "") => ({ kind, numbers, text });

/** Each step is one record: ["owe", count], ["ack", place among the unsettled] or ["restate"]. */
function historyOf(steps) {
  const records = [], owed = new Map();
  let end = 0;
  const floor = () => owed.keys().next().value ?? end;
  const progress = () => eventOf(EVENT.PROGRESS, [KEY, floor(), end]);
  const owe = ({ first, count }) => [
    eventOf(EVENT.MESSAGES, [first + 1, count, 0], PACKED.repeat(count)),
    eventOf(EVENT.OWE, [KEY, first, first + 1, 2, 0]),
  ];
  const slices = [];
  for (const [kind, number, isLost] of steps) {
    const events = [];
    if (kind === "owe") {
      const slice = { first: end, count: number, isLeft: !isLost };
      while (end < slice.first + number) owed.set(end++, slice);
      slices.push(slice);
      events.push(...owe(slice));
    } else if (kind === "ack" && number < owed.size) {
      const sequence = [...owed.keys()][number];
      owed.delete(sequence);
      events.push(number === 0 ? progress() : eventOf(EVENT.SETTLE, [KEY, sequence]));
    } else if (kind === "restate") {
      const held = slices.filter(({ first, count }) => first + count > floor());
      events.push(eventOf(EVENT.OPEN, [KEY, 0, held[0]?.first ?? end], "client"));
      events.push(...held.flatMap(owe), progress());
      for (let at = floor(); at < end; at++) {
        if (!owed.has(at)) events.push(eventOf(EVENT.SETTLE, [KEY, at]));
      }
      for (const slice of held) slice.isLeft ||= !isLost;
    }
    if (!isLost) records.push(events);
  }
  return { events: [eventOf(EVENT.OPEN, [KEY, 0, 0], "client"), ...records.flat()], owed };
}

function generate({ below, oneIn, pick }) {
  const step = (kind) => [kind, kind === "owe" ? 1 + below(3) : pick([0, 0, 1, 2]), oneIn(6)];
  const kinds = ["owe", "owe", "owe", "ack", "ack", "ack", "ack", "restate"];
  return JSON.stringify(Array.from({ length: 1 + below(16) }, () => step(pick(kinds))));
}

async function check(input) {
  const steps = JSON.parse(input), { events, owed } = historyOf(steps), sent = [];
  const sessions = new Sessions(new Store({}, {}, undefined));
  await restore(sessions, { replay: (_state, apply) => events.forEach(apply), now: () => 1 });
  const { ledger } = sessions.byClientId.get("client").openQueue();
  while (ledger.unsent > 0) {
    const { next, current: { first, kept } } = ledger;
    if (ledger.early?.has(next)) ledger.next++;
    else {
      assert(kept.id === first + 1 && next >= first, `Number ${next} went to another message`);
      sent.push(next);
      ledger.markSent(1);
      ledger.settle(next);
    }
  }
  ledger.advance();
  assertSame([ledger.floor, ledger.inFlight, ledger.bytes], [ledger.end, 0, 0]);
  // A lost acknowledgement means that its message is sent again.
  const isWhole = steps.every(([, , isLost]) => !isLost);
  const left = [...owed].filter(([, { isLeft }]) => isLeft).map(([sequence]) => sequence);
  assertSame(isWhole ? sent : sent.filter((sequence) => owed.has(sequence)), left);
  return isWhole ? "accepted" : "refused";
}

export const mqttRestoreTarget = { generate, check };
