// What becomes of the messages that an MQTT client publishes.
import { crc32 } from "node:zlib";
import type { Publisher } from "../../core/broker/publisher.ts";
import { Run } from "../../core/message/message_list.ts";
import { isAckSubject } from "../../core/message/subject.ts";
import type { WireText } from "../../core/message/text.ts";
import { NOBODY } from "../../core/registry/route.ts";
import type { Acks } from "./acks.ts";
import type { Session } from "./state/session.ts";
import type { Sessions } from "./state/sessions.ts";
import { RECEIVE_MAXIMUM } from "./wire/answers.ts";
import { MqttError, qosOf, REASON, RETAIN } from "./wire/codes.ts";
import type { Publishes } from "./wire/publishes.ts";

/** While sessions have used up their memory, a client may leave only so many QoS 2 messages open. */
const STRAINED_RECEIVE_MAXIMUM = 20;

interface Sender extends Publisher {
  readonly sessions: Sessions;
}

/** Publishes messages, retains them if they ask for it, and gives how many were taken. */
export function publish(sender: Sender, list: Publishes, acks: Acks | undefined): number {
  const { store, retained } = sender.sessions, taken = store.broker.publish(list, sender);
  if ((list.flags & RETAIN) === 0 || taken === 0 || !mayRetain(sender, list)) return taken;
  const isKept = retained.put(new Run(list, 0), qosOf(list.flags));
  if (!isKept) acks?.setReason(0, REASON.QUOTA_EXCEEDED);
  store.confirm(sender);
  return taken;
}

/**
 * For a lone message with QoS 2. The session notes its packet id in the same record as the queues
 * that get it. Logs are other files, so they are offered it until they are known to have it, under
 * an id that is the same after a crash.
 */
export function publishOnce(sender: Sender, session: Session, list: Publishes, acks: Acks): number {
  const packetId = list.ids[0], { store, isPersistent } = session, { isV5 } = session.outlet!;
  const known = session.received?.get(packetId), number = known ?? session.receivedCount + 1;
  if (isPersistent) {
    const checksum = crc32(list.at(0).payload());
    acks.id = `mqtt-${session.key}-${number}-${packetId}-${checksum}` as WireText;
  }
  if (known === undefined) {
    checkRoom(session, isV5);
    if (publish(sender, list, acks) === 0) return 0;
    // Its own message may have cut it off, and so ended its session.
    if (!session.outlet && session.expiryS === 0) return 1;
    session.receive(packetId, number);
  } else if (known > 0 && isPersistent) offerToLogs(sender, list);
  if (session.isStored) store.confirm(sender);
  acks.onSettled = () => {
    if (session.received?.get(packetId) !== number) return;
    // A refusal ends the exchange. An older client is not told of it, and sends the message again.
    if (isV5 && acks.reasonAt(0) >= REASON.UNSPECIFIED) session.forget(packetId);
    else if (!acks.error) session.receive(packetId, 0);
  };
  return 1;
}

/** The right to answer a request is no right to leave a lasting value on its response topic. */
function mayRetain({ user }: Sender, list: Publishes): boolean {
  const message = list.at(0), { bytes, replyStart, replyEnd } = message;
  return !isAckSubject(bytes, replyStart, replyEnd) &&
    (user.publish?.passesMessage(message) ?? true);
}

function checkRoom({ received, store }: Session, isV5: boolean): void {
  const open = received?.size ?? 0;
  if (isV5 && open >= RECEIVE_MAXIMUM) {
    const why = `An MQTT client has over ${RECEIVE_MAXIMUM} messages with QoS 2 under way`;
    throw new MqttError(REASON.RECEIVE_MAXIMUM_EXCEEDED, why);
  }
  if (store.isFull && open >= STRAINED_RECEIVE_MAXIMUM) {
    const why = "There is no room for more messages with QoS 2: raise mqtt.maxQueuedBytes";
    throw new MqttError(REASON.QUOTA_EXCEEDED, why);
  }
}

function offerToLogs(sender: Sender, list: Publishes): void {
  const { broker } = sender.sessions.store;
  const route = broker.registry.route(list, 0, sender.user.publish);
  const taps = route?.taps.filter(({ tap }) => tap.confirms);
  if (route) broker.send(route.narrow({ ...NOBODY, taps }), list, 0, sender);
}
