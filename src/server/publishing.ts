// What the relay does with a client's PUB or HPUB.
import { isEnvelope } from "../batch/format.ts";
import { describe, ProtocolError } from "../protocol/errors.ts";
import { composeMessage, type MessageView } from "../protocol/message_view.ts";
import { utf8Encoder } from "../protocol/text.ts";
import type { Connection } from "./connection.ts";
import { ArrivedEnvelope } from "./envelope_router.ts";

const NO_RESPONDERS = utf8Encoder.encode("NATS/1.0 503\r\n\r\n");

export function publish(connection: Connection, message: MessageView): void {
  if (message.headed && !connection.takesHeaders) {
    throw new ProtocolError("Parser Error: HPUB needs headers to be set in CONNECT");
  }
  const { registry } = connection.server, route = registry.route(message);
  // Like nats-server, it complains and carries on.
  if (!route.isLiteral && connection.pedantic) connection.sendError("Invalid Publish Subject");
  connection.traffic.inMsgs++;
  connection.traffic.inBytes += message.size;
  connection.acknowledge();
  const answerable = isEnvelope(message)
    ? publishEnvelope(connection, message)
    : registry.dispatch(route, message, connection);
  if (!answerable && message.hasReply && connection.wantsNoResponders) {
    connection.answer(composeMessage(message.reply(), "", { headers: NO_RESPONDERS }));
  }
}

/** A bad envelope is refused alone: its frame was whole, so the connection can go on. */
function publishEnvelope(connection: Connection, carrier: MessageView): boolean {
  const { server } = connection;
  try {
    const envelope = new ArrivedEnvelope(carrier, server.limits.maxPayload);
    connection.traffic.inMsgs += envelope.count - 1;
    return server.envelopes.route(envelope, connection);
  } catch (error) {
    server.counters.badEnvelopes++;
    server.logger.warn("Refused a damaged batch", {
      ...connection.logFields,
      cause: describe(error),
    });
    connection.sendError(describe(error));
    return false;
  }
}
