// What the relay does with a client's PUB or HPUB.
import { ArrivedEnvelope } from "../../core/broker/envelope_router.ts";
import { violation } from "../../core/broker/permissions.ts";
import { isEnvelope } from "../../core/message/batch/format.ts";
import { describe, ProtocolError, RelayError } from "../../core/message/errors.ts";
import { composeMessage, type MessageView } from "../../core/message/message_view.ts";
import { isAckSubject } from "../../core/message/subject.ts";
import { fromWire, utf8Encoder } from "../../core/message/text.ts";
import { congestionOf, type Route } from "../../core/registry/route_cache.ts";
import type { Connection } from "./connection.ts";
import { encodeRefusal } from "./wire/refusal.ts";

const NO_GROUPS: readonly never[] = [];
const NO_RESPONDERS = utf8Encoder.encode("NATS/1.0 503\r\n\r\n");

export function publish(connection: Connection, message: MessageView): void {
  if (message.headed && !connection.takesHeaders) {
    throw new ProtocolError("Parser Error: HPUB needs headers to be set in CONNECT");
  }
  const { registry, burst } = connection.server, route = registry.route(message);
  // Holding each publisher after its message would still let many together overrun a log.
  const congestion = congestionOf(route);
  if (congestion) return connection.putBack(congestion);
  connection.traffic.inMsgs++;
  connection.traffic.inBytes += message.size;
  const isOrdinary = route.isLiteral && !message.hasReply && !isEnvelope(message) &&
    connection.user.publish?.passesMessage(message) !== false;
  if (!isOrdinary) {
    burst.end(connection);
    publishWithCare(connection, message, route);
  } else if (burst.add(route, message, connection)) {
    const isSentUp = registry.remote?.offer(message, connection, NO_GROUPS);
    if (!isSentUp) burst.addTrain(message, connection);
  } else {
    connection.acknowledge();
    registry.dispatch(route, message, connection);
  }
}

/** For a message that may be refused, may need an answer, or holds others. */
function publishWithCare(connection: Connection, message: MessageView, route: Route): void {
  const settled = isEnvelope(message)
    ? publishEnvelope(connection, message)
    : publishPlain(connection, message, route);
  if (!settled && message.hasReply && connection.wantsNoResponders) {
    connection.tell(composeMessage(message.reply(), "", { headers: NO_RESPONDERS }));
  }
}

/** False means that the publisher will hear nothing about it. */
function publishPlain(connection: Connection, message: MessageView, route: Route): boolean {
  if (connection.user.publish?.passesMessage(message) === false) {
    connection.refuse(violation("Publish", message.subject()));
    return true;
  }
  if (isAckSubject(message.bytes, message.replyStart, message.replyEnd)) {
    connection.refuse(`Permissions Violation for Publish with Reply of "${message.reply()}"`);
    return true;
  }
  // Like nats-server, it complains and carries on.
  if (!route.isLiteral && connection.pedantic) connection.sendError("Invalid Publish Subject");
  connection.acknowledge();
  return connection.server.registry.dispatch(route, message, connection);
}

/** A bad envelope is refused alone: its frame was whole, so the connection can go on. */
function publishEnvelope(connection: Connection, carrier: MessageView): boolean {
  const { server, user } = connection;
  try {
    const envelope = new ArrivedEnvelope(carrier, server.limits.maxPayload);
    const congestion = server.envelopes.congestionFor(envelope);
    if (congestion) {
      connection.traffic.inMsgs--;
      connection.traffic.inBytes -= carrier.size;
      connection.putBack(congestion);
      return true;
    }
    connection.traffic.inMsgs += envelope.count - 1;
    const denied = envelope.subjects.filter((subject) => user.publish?.passes(subject) === false);
    for (const subject of denied) connection.refuse(violation("Publish", subject));
    if (denied.length === 0) {
      connection.acknowledge();
      return server.envelopes.route(envelope, connection);
    }
    // The rest goes as it would one by one, unless one answer would have to speak for all of it.
    if (!carrier.hasReply) server.envelopes.routeExcept(new Set(denied), envelope, connection);
    const why = `${fromWire(violation("Publish", denied[0]))}, so none of the batch was published`;
    refuseBatch(connection, carrier, new RelayError("permission_denied", why));
  } catch (error) {
    const cause = describe(error);
    server.counters.badBatches++;
    server.logger.warn("Refused a damaged batch", { ...connection.logFields, cause });
    connection.sendError(cause);
    refuseBatch(connection, carrier, new RelayError("bad_batch", cause));
  }
  return true;
}

/** "No responders" would tell its producer that no log stores the batch. */
function refuseBatch(connection: Connection, carrier: MessageView, error: RelayError): void {
  if (carrier.hasReply) connection.tell(composeMessage(carrier.reply(), encodeRefusal(error)));
}
