// What a trace needs of MQTT. A relay without it never loads this.
import { describe, RelayError } from "../../core/message/errors.ts";
import { MessageList, Run } from "../../core/message/message_list.ts";
import { composeMessage } from "../../core/message/message_view.ts";
import { NO_TEXT, type WireText } from "../../core/message/text.ts";
import { INTERNAL } from "../../core/registry/origin.ts";
import type { Store } from "../../protocols/mqtt/state/store.ts";
import { MqttSubscription } from "../../protocols/mqtt/subscription.ts";
import { NO_TOPIC, putTopic, subjectOf } from "../../protocols/mqtt/wire/topic.ts";
import type { Objector } from "./subscribers.ts";

export function readTopic(topic: WireText): WireText {
  try {
    return subjectOf(topic);
  } catch (error) {
    throw new RelayError("invalid_options", describe(error));
  }
}

/** For a message with QoS 1, which is also what those of other protocols count as. */
export function objectorOf(store: Store, subject: WireText): Objector {
  const message = composeMessage(subject, ""), { bytes, subjectStart, subjectEnd } = message;
  const end = putTopic(new Uint8Array(subject.length), 0, bytes, subjectStart, subjectEnd);
  const run = new Run(MessageList.of(message), 0);
  const nobody = { store, clientId: NO_TEXT, take(): void {} };
  return (subscription) => {
    if (!(subscription instanceof MqttSubscription)) return undefined;
    // A twin with no session behind it shows what the subscription itself would decide.
    const { owner, id, topic, options } = subscription;
    const twin = Object.assign(new MqttSubscription(nobody, owner, id, subscription), { topic });
    if (twin.deliver(run, INTERNAL) > 0) {
      return end === NO_TOPIC ? "no MQTT topic maps to this subject" : undefined;
    }
    if (owner || (subject.startsWith("$") && /^[*>]/.test(topic!.filter))) {
      return "in MQTT a leading wildcard matches no topic that starts with $";
    }
    return (options & 3) === 0
      ? "with QoS 0 nothing is kept for it"
      : "a member that is connected takes its turn";
  };
}
