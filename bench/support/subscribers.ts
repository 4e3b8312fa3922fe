import { Broker } from "../../src/core/broker/broker.ts";
import { composeMessage, type MessageView } from "../../src/core/message/message_view.ts";
import type { Run } from "../../src/core/message/run.ts";
import { toWire, type WireText } from "../../src/core/message/text.ts";
import { INTERNAL } from "../../src/core/registry/origin.ts";
import { Subscription } from "../../src/core/registry/topic.ts";
import { createLogger } from "../../src/relay/logger.ts";
import { toLimits } from "../../src/relay/options/limits.ts";
import { checkOptions } from "../../src/relay/options/options.ts";

export const SUBJECT: WireText = toWire("sensor.temperature");
export const MESSAGE: MessageView = composeMessage(SUBJECT, new Uint8Array(128));

export class Counter extends Subscription {
  delivered = 0;

  deliver(_run: Run, from: number, to: number): number {
    this.delivered += to - from;
    return to - from;
  }
}

export function counters(count: number): Counter[] {
  return Array.from({ length: count }, () => new Counter());
}

export function newBroker(): Broker {
  const { limits, logging } = checkOptions({});
  return new Broker(toLimits(limits, false), createLogger(logging));
}

/** Delivers a message as a run of one. */
export function publish(broker: Broker, message: MessageView): void {
  broker.send(broker.registry.route(message)!, message, INTERNAL);
  broker.flush();
}
