import { matches } from "../../src/core/message/subject.ts";
// A broker with no sockets, for testing what lies behind it.
import { Broker } from "../../src/core/broker/broker.ts";
import { MessageList, Run } from "../../src/core/message/message_list.ts";
import { composeMessage } from "../../src/core/message/message_view.ts";
import { INTERNAL } from "../../src/core/registry/origin.ts";
import { toLimits } from "../../src/relay/options/limits.ts";
import { checkOptions } from "../../src/relay/options/options.ts";

const QUIET = { info() {}, warn() {}, error() {} };

export function newBroker(logger = QUIET, limits = {}) {
  return new Broker({ ...toLimits(checkOptions({}).limits, false), ...limits }, logger);
}

/** Delivers one request, and tells whether anyone took it who could answer. */
export function request(broker, subject, payload = "", origin = INTERNAL, headers?) {
  const message = composeMessage(subject, payload, { reply: "r", headers });
  let isTaken = true;
  origin.onNoResponders = () => isTaken = false;
  try {
    const list = MessageList.of(message);
    broker.send(broker.registry.route(list, 0), list, 0, origin);
  } finally {
    delete origin.onNoResponders;
  }
  return isTaken;
}

export function runOf(message) {
  const list = new MessageList(1);
  list.view.point(message.bytes, message.words);
  list.put(list.count++, message);
  return new Run(list, 0);
}

/** A tap that shows each message to `visit`, and answers none. */
export function tapOf(filters, visit) {
  return {
    filters,
    select: (subject) => filters.some((filter) => matches(filter, subject)) ? filters : undefined,
    deliver(run, _, origin) {
      for (let i = run.from; i < run.to; i++) visit(run.messages.at(i), origin);
      return false;
    },
  };
}
