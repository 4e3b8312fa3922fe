// Carries unsent publishes from a broken connection over to the next one.
import { expandEnvelope } from "../core/message/batch/expansion.ts";
import { inspectEnvelope, isEnvelope } from "../core/message/batch/format.ts";
import { BlockPool } from "../core/message/block_pool.ts";
import type { RelayError } from "../core/message/errors.ts";
import type { MessageView } from "../core/message/message_view.ts";
import type { WireText } from "../core/message/text.ts";
import { Outbox } from "../io/transport/outbox.ts";
import { FROM_CLIENT } from "../protocols/nats/wire/dialect.ts";
import { Parser } from "../protocols/nats/wire/parser.ts";
import { republish, tooLarge } from "./publish_encoder.ts";
import type { ServerConnection } from "./server_connection.ts";

const NO_LIMITS = { maxPayload: Infinity, maxControlLine: 1 << 30 };

/** Ends a broken outbox, and gives one with no socket that holds what was not sent. */
export function salvage(broken: Outbox): Outbox {
  const backlog = new Outbox(new BlockPool());
  takeUnsent(broken, (message) => republish(backlog, message));
  return backlog;
}

/** Moves a backlog to a connection, and gives the errors for what its server does not take. */
export function resend(
  backlog: Outbox,
  connection: ServerConnection,
  onRequest: (reply: WireText) => void,
): RelayError[] {
  const failures: RelayError[] = [];
  const send = (message: MessageView): void => {
    if (message.size > connection.maxPayload) {
      failures.push(tooLarge(message.size, connection.maxPayload));
    } else {
      republish(connection.outbox, message);
      if (message.hasReply) onRequest(message.reply());
    }
  };
  takeUnsent(backlog, (message) => {
    if (
      !isEnvelope(message) || (connection.takesEnvelopes && message.size <= connection.maxPayload)
    ) {
      return send(message);
    }
    try {
      expandEnvelope(message.payload(), inspectEnvelope(message.payload())).forEach(send);
    } catch (error) {
      failures.push(error as RelayError);
    }
  });
  return failures;
}

/** Shows the publishes whose last byte was not sent. Other frames belong to the old connection. */
function takeUnsent(outbox: Outbox, visit: (message: MessageView) => void): void {
  // A write that is stuck may yet go through, and a message must never arrive twice.
  let inDoubt = outbox.isWriting, sentBytes = 0;
  const parser = new Parser(FROM_CLIENT, NO_LIMITS, {
    onMessage(message: MessageView): void {
      if (message.payloadEnd + 2 > sentBytes) visit(message);
    },
    onControl(): void {},
  });
  outbox.discard((bytes, sent) => {
    sentBytes = sent;
    if (!inDoubt) parser.feed(bytes);
    inDoubt = false;
  });
}
