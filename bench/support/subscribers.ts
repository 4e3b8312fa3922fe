import { Broker } from "../../src/core/broker/broker.ts";
import { MessageList, Run } from "../../src/core/message/message_list.ts";
import { composeMessage } from "../../src/core/message/message_view.ts";
import { toWire, type WireText } from "../../src/core/message/text.ts";
import { INTERNAL } from "../../src/core/registry/origin.ts";
import { Subscription } from "../../src/core/registry/topic.ts";
import { createLogger } from "../../src/relay/logger.ts";
import { toLimits } from "../../src/relay/options/limits.ts";
import { checkOptions } from "../../src/relay/options/options.ts";

export const SUBJECT: WireText = toWire("sensor.temperature");
const MESSAGES = MessageList.of(composeMessage(SUBJECT, new Uint8Array(128)));
export const RUN: Run = new Run(MESSAGES, 0);

export class Counter extends Subscription {
  delivered = 0;

  deliver({ count }: Run): number {
    this.delivered += count;
    return count;
  }
}

export function counters(count: number): Counter[] {
  return Array.from({ length: count }, () => new Counter());
}

export function newBroker(): Broker {
  const { limits, logging } = checkOptions({});
  return new Broker(toLimits(limits, false), createLogger(logging));
}

export function publishOne(broker: Broker): void {
  broker.send(broker.registry.route(MESSAGES, 0)!, MESSAGES, 0, INTERNAL);
}
