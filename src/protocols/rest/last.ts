// The route `last`: the newest stored message of each subject.
import { Buffer } from "node:buffer";
import { violation } from "../../core/broker/publisher.ts";
import { RelayError } from "../../core/message/errors.ts";
import { fromWire, toWire, utf8Decoder, type WireText } from "../../core/message/text.ts";
import { LAST_PREFIX, LIST_SUBJECT } from "../nats/wire/log_page.ts";
import type { Call } from "./call.ts";
import { LogRequests } from "./log_requests.ts";
import { toJson } from "./wire/records.ts";
import { readFilter, readLogName } from "./wire/request.ts";

interface Item {
  readonly log: WireText;
  readonly time: number;
  readonly json: string;
  readonly bodyBytes: number;
}

export async function last(call: Call): Promise<Response> {
  const { site, connection } = call, log = readLogName(call.query);
  const filter = readFilter(call.path, site.broker.limits.maxControlLine);
  if (connection.user.subscribe?.extent([filter]) === "none") {
    connection.refuse(violation("Subscription", filter));
  }
  // No limit sees a list until it is in an outbox, so only one is gathered at a time.
  const sent = site.gathering.then(async () => send(call, await gather(call, filter, log)));
  site.gathering = sent.catch(() => {});
  await sent;
  return connection.respond("application/json");
}

async function gather(call: Call, filter: WireText, only?: WireText): Promise<Map<string, Item>> {
  const { hasLogs, broker: { limits } } = call.site, maxBytes = limits.maxPending;
  const requests = new LogRequests(call), newest = new Map<string, Item>();
  const logs = only ? [only] : hasLogs ? await logsWith(filter, requests) : [];
  let bytes = 0;
  for (const log of logs) {
    for (let from: number | undefined, isDone = false; !isDone;) {
      const body = { filter: fromWire(filter), from };
      const { entries, next, end } = await requests.page(LAST_PREFIX + log as WireText, body);
      for (const entry of entries) {
        const { subject, time, headers, payload } = entry, other = newest.get(subject);
        // A subject that has had a newer message since an earlier page comes again.
        if (other && other.log !== log && other.time >= time) continue;
        const json = toJson({ ...entry, log: fromWire(log) });
        newest.set(subject, { log, time, json, bodyBytes: headers.length + payload.length });
        bytes += sizeOf(json) - (other ? sizeOf(other.json) : 0);
        if (bytes > maxBytes) throw tooLong(maxBytes);
      }
      from = next;
      isDone = next >= end;
    }
  }
  return newest;
}

async function logsWith(filter: WireText, requests: LogRequests): Promise<WireText[]> {
  const answer = await requests.ask(LIST_SUBJECT as WireText, Buffer.from(filter, "latin1"));
  return JSON.parse(utf8Decoder.decode(answer)).logs.map(toWire);
}

function send({ connection }: Call, items: Map<string, Item>): void {
  let separator = "";
  connection.send("[");
  for (const subject of [...items.keys()].sort()) {
    const { json, bodyBytes } = items.get(subject)!;
    connection.send(separator + json, 1, bodyBytes);
    separator = ",\n";
  }
  connection.send("]\n");
}

/** With its share of the list's punctuation. */
function sizeOf(json: string): number {
  return Buffer.byteLength(json) + 3;
}

function tooLong(maxBytes: number): RelayError {
  const remedy = "narrow the filter, or raise limits.maxPending";
  return new RelayError("payload_too_large", `The list is over ${maxBytes} bytes: ${remedy}`);
}
