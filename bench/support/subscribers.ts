import { composeMessage, type MessageView } from "../../src/core/message/message_view.ts";
import { toWire, type WireText } from "../../src/core/message/text.ts";
import { Subscription } from "../../src/core/registry/subscriber.ts";

export const SUBJECT: WireText = toWire("sensor.temperature");
export const MESSAGE: MessageView = composeMessage(SUBJECT, new Uint8Array(128));

export class Counter extends Subscription {
  delivered = 0;

  deliver(): boolean {
    this.delivered++;
    return true;
  }
}

export function counters(count: number): Counter[] {
  return Array.from({ length: count }, () => new Counter());
}
