import type { Client } from "../../client/types.ts";
import { RelayError } from "../../core/message/errors.ts";
import { verbatim } from "../../core/message/headers.ts";
import { composeMessage, type MessageView } from "../../core/message/message_view.ts";
import { fromWire, toWire } from "../../core/message/text.ts";
import type { HubTransport } from "../../protocols/nats/jetstream/requester.ts";

export function newInbox(): string {
  return `_INBOX.${crypto.randomUUID()}`;
}

/** A client in place of a leaf link. It must not reconnect, or a send could pass a lost one. */
export function transportOver(client: Client): HubTransport {
  const succeeds = (promise: Promise<void>) => promise.then(() => true, () => false);
  // One subscription for all inboxes, since the hub announces each to every relay, metered or not.
  const root = newInbox(), inboxes = new Map<string, (message: MessageView) => void>();
  let opened = 0;
  client.subscribe(`${root}.*.*`, ({ subject, data }) => {
    const prefix = subject.slice(0, subject.lastIndexOf(".") + 1);
    inboxes.get(prefix)?.(composeMessage(toWire(subject), data));
  });
  return {
    maxPayload: client.maxPayload,
    room: () => succeeds(client.ready),
    flush: () => succeeds(client.flush()),
    send(subject, payload, { reply, headers } = {}) {
      if (client.status !== "connected") return "down";
      try {
        client.publish(fromWire(subject), payload, {
          reply,
          headers: headers?.length ? verbatim(headers) : undefined,
        });
        return "sent";
      } catch (error) {
        const code = error instanceof RelayError ? error.code : undefined;
        if (code === "payload_too_large") return "too_large";
        if (code === "invalid_subject") return "forbidden";
        if (code === "buffer_full") return "busy";
        throw error;
      }
    },
    openInbox(onMessage) {
      const prefix = `${root}.${++opened}.`;
      inboxes.set(prefix, onMessage);
      return { prefix: toWire(prefix), close: () => void inboxes.delete(prefix) };
    },
  };
}
