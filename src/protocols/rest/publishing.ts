// The routes that send a message: `pub` and `request`.
import { ClientSubscription } from "../../core/broker/connection.ts";
import { RelayError } from "../../core/message/errors.ts";
import { decodeHeaders } from "../../core/message/headers.ts";
import type { Run } from "../../core/message/message_list.ts";
import { composeMessage, type MessageView } from "../../core/message/message_view.ts";
import { fromWire, NO_TEXT, type WireText } from "../../core/message/text.ts";
import type { Confirmation, Origin } from "../../core/registry/origin.ts";
import type { Call } from "./call.ts";
import type { RestConnection } from "./connection.ts";
import { readMessageHeaders, readSubject, readTimeoutMs } from "./wire/request.ts";

export async function publish(call: Call): Promise<Response> {
  const { connection } = call, outcome = connection.confirmation = new Outcome();
  await connection.publish(await readMessage(call));
  outcome.settle();
  await connection.wait(outcome.settled.promise);
  if (outcome.error) throw outcome.error;
  connection.close();
  return outcome.result ? Response.json(outcome.result) : new Response(null, { status: 202 });
}

export async function request(call: Call): Promise<Response> {
  const { connection } = call, timeoutMs = readTimeoutMs(call.query);
  const inbox = `_INBOX.${crypto.randomUUID()}` as WireText;
  const reply = new ReplySubscription(connection);
  await connection.publish(await readRequest(call, reply, inbox));
  const timer = setTimeout(() => {
    const remedy = "check the responder, or raise ?timeout=";
    reply.end(new RelayError("timeout", `No reply came within ${timeoutMs} ms: ${remedy}`));
  }, timeoutMs);
  const error = await connection.wait(reply.ended.promise).finally(() => clearTimeout(timer));
  if (error) throw error;
  return connection.respond("application/octet-stream");
}

async function readRequest(
  call: Call,
  reply: ReplySubscription,
  inbox: WireText,
): Promise<MessageView> {
  const { connection } = call, message = await readMessage(call, inbox);
  connection.throwIfEnded();
  const subject = message.subject();
  connection.onNoResponders = () => reply.end(noResponders(subject));
  connection.subscribe(reply, inbox, NO_TEXT);
  return message;
}

async function readMessage(call: Call, reply?: WireText): Promise<MessageView> {
  const { site: { broker: { limits }, streams }, connection, request, path } = call;
  const subject = readSubject(path, limits.maxControlLine);
  const headers = readMessageHeaders(request.headers), { user } = connection;
  // An answer cannot go on the stream that brought its request, so it counts for any of its user's.
  connection.answersFor = user.responses &&
    streams.values().find((each) => each.user === user && each.openRequests?.left(subject));
  // The broker judges it again. This spares the relay a body that it would refuse.
  if (!connection.mayPublish(composeMessage(subject, ""))) connection.throwIfEnded();
  const body = await connection.readBody(request, limits.maxPayload - headers.length);
  return composeMessage(subject, body, { reply, headers });
}

/** What the logs made of one message. */
class Outcome implements Confirmation {
  readonly settled = Promise.withResolvers<void>();
  result: { log: string; offset: number; duplicate: boolean } | undefined;
  error: RelayError | undefined;
  /** One is the publisher's own, until the broker has been to everyone. */
  #awaited = 1;

  expect(): void {
    this.#awaited++;
  }

  stored(log: string, offset: number, isNew: boolean): void {
    this.result ??= { log, offset, duplicate: !isNew };
  }

  fail(error: RelayError): void {
    this.error ??= error;
  }

  settle(): void {
    if (--this.#awaited === 0) this.settled.resolve();
  }
}

/** Takes the first reply, and writes its payload as the response's body. */
class ReplySubscription extends ClientSubscription {
  declare readonly owner: RestConnection;
  readonly id = "1" as WireText;
  readonly ended = Promise.withResolvers<RelayError | undefined>();

  deliver(run: Run, origin: Origin): number {
    const message = run.messages.at(run.from), payload = message.payload();
    // The hub says so when it has no responder either.
    const isRefusal = payload.length === 0 && decodeHeaders(message.headers()).status === 503;
    this.delivered++;
    if (isRefusal) this.owner.onNoResponders!();
    else {
      this.end(undefined);
      this.owner.send(payload, 1, message.size, origin);
    }
    return 1;
  }

  end(error: RelayError | undefined): void {
    this.owner.unsubscribe(this);
    this.ended.resolve(error);
  }
}

function noResponders(subject: WireText): RelayError {
  const why = `Nobody listens on "${fromWire(subject)}"`;
  return new RelayError("no_responders", `${why}: start a responder, or check the subject`);
}
