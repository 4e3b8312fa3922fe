// A broker with no sockets, for testing what lies behind it.
import { Broker } from "../../src/core/broker/broker.ts";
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
    broker.send(broker.registry.route(message), message, origin);
    broker.flush();
  } finally {
    delete origin.onNoResponders;
  }
  return isTaken;
}

/** A tap that shows each message to `visit`, and answers none. */
export function tapOf(filters, visit) {
  return {
    filters,
    select: () => filters,
    deliver(run, _, origin) {
      for (let i = 0; i < run.count; i++) visit(run.at(i), origin);
      return false;
    },
  };
}
