// What becomes of the messages that an MQTT client publishes.
import { crc32 } from "node:zlib";
import type { Publisher } from "../../core/broker/publisher.ts";
import { Run } from "../../core/message/message_list.ts";
import type { WireText } from "../../core/message/text.ts";
import { NOBODY } from "../../core/registry/route.ts";
import type { Acks } from "./acks.ts";
import { EVENT } from "./state/events.ts";
import type { Session } from "./state/session.ts";
import type { Sessions } from "./state/sessions.ts";
import { RECEIVE_MAXIMUM } from "./wire/answers.ts";
import { MqttError, qosOf, REASON, RETAIN } from "./wire/codes.ts";
import type { Publishes } from "./wire/publishes.ts";

interface Sender extends Publisher {
  readonly sessions: Sessions;
  /** How often it has been refused something that its user may not do. */
  readonly refusals: number;
}

/** Publishes messages, retains them if they ask for it, and gives how many were taken. */
export function publish(sender: Sender, list: Publishes, acks: Acks | undefined): number {
  const { sessions: { store, retained }, refusals } = sender;
  const taken = store.broker.publish(list, sender);
  if ((list.flags & RETAIN) === 0 || taken === 0 || sender.refusals > refusals) return taken;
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
  const [packetId] = list.ids, received = session.received ??= new Map(), { store } = session;
  const known = received.get(packetId), number = known ?? session.receivedCount + 1;
  const { isV5 } = session.outlet!;
  if (known === undefined && isV5 && received.size >= RECEIVE_MAXIMUM) {
    const why = `An MQTT client has over ${RECEIVE_MAXIMUM} messages with QoS 2 under way`;
    throw new MqttError(REASON.RECEIVE_MAXIMUM_EXCEEDED, why);
  }
  if (session.isStored) {
    const checksum = crc32(list.at(0).payload());
    acks.id = `mqtt-${session.key}-${number}-${packetId}-${checksum}` as WireText;
  }
  if (known === undefined) {
    if (publish(sender, list, acks) === 0) return 0;
    session.receivedCount = number;
    note(session, packetId, number);
  } else if (known > 0 && session.isStored) offerToLogs(sender, list);
  if (session.isStored) store.confirm(sender);
  acks.onSettled = () => {
    if (received.get(packetId) !== number) return;
    // A refusal ends the exchange. An older client is not told of it, and sends the message again.
    if (isV5 && acks.reasonAt(0) >= REASON.UNSPECIFIED) forget(session, packetId);
    else if (!acks.error) note(session, packetId, 0);
  };
  return 1;
}

/** False if no such message was awaiting its PUBREL. */
export function forget(session: Session, packetId: number): boolean {
  if (!session.received?.delete(packetId)) return false;
  session.record(EVENT.FORGET, [packetId]);
  return true;
}

function note(session: Session, packetId: number, number: number): void {
  session.received!.set(packetId, number);
  session.record(EVENT.RECEIVE, [packetId, number]);
}

function offerToLogs(sender: Sender, list: Publishes): void {
  const { broker } = sender.sessions.store;
  const route = broker.registry.route(list, 0, sender.user.publish);
  const taps = route?.taps.filter(({ tap }) => tap.knowsIds);
  if (route) broker.send(route.narrow({ ...NOBODY, taps }), list, 0, sender);
}
