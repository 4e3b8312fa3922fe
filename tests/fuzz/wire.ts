// The wire parser, fed in pieces, beside a slow one that sees the whole stream as text.
import { Block } from "../../src/core/message/block.ts";
import { ProtocolError } from "../../src/core/message/errors.ts";
import { deliveryOverhead, putDeliveries } from "../../src/protocols/nats/wire/delivery.ts";
import { FROM_SERVER } from "../../src/protocols/nats/wire/dialect.ts";
import { Parser } from "../../src/protocols/nats/wire/parser.ts";
import { bytesOf, textOf } from "../core/message/batch/envelopes.ts";
import { assert } from "../support/assert.ts";
import { runOf } from "../support/broker.ts";
import { mutatedStream } from "./frames.ts";
import { assertSame } from "./same.ts";

const LIMITS = { maxPayload: 400, maxControlLine: 100 };
/** Ends any frame that is left open, and is then refused, so that every stream has a verdict. */
const PADDING = "\n".repeat(LIMITS.maxPayload + 4);

function readAddress(fields, { hasSid, hasQueues }) {
  const sid = hasSid ? fields.shift() : "0";
  if (sid === undefined) return;
  const address = { sid: /^\d+$/.test(sid) ? Math.min(Number(sid), 1e15) : -1 };
  if (fields.length <= 1) return { ...address, reply: fields[0] ?? "", queues: [] };
  if (!hasQueues) return;
  const [mark, ...rest] = fields;
  if (mark === "|") return { ...address, reply: "", queues: rest };
  if (mark === "+" && rest.length > 1) return { ...address, reply: rest[0], queues: rest.slice(1) };
}

/** The frame at the start of `wire` and its length, or nothing if it is wrong. */
function readFrame(wire, dialect, maxControlLine = LIMITS.maxControlLine) {
  const lineBytes = wire.indexOf("\n") + 1, line = wire.slice(0, lineBytes - 1);
  const start = line.slice(0, 7).replace(/[a-z]+/g, (text) => text.toUpperCase());
  const op = [dialect.plain, dialect.headed, ...dialect.controls].find((o) => start.startsWith(o));
  if (!op || line.length > op.length + maxControlLine + 2) return;
  const rest = line.slice(op.length);
  if (!/^[ \t]/.test(rest) && !["PING", "PONG", "+OK", "CONNECT", "INFO"].includes(op)) return;
  if (dialect.controls.includes(op)) {
    return [{ op, argument: rest.replace(/^[ \t]+|[ \t\r]+$/g, "") }, lineBytes];
  }
  if (!/^[ \t]+[^ \t\r]/.test(rest)) return;
  const [subject, ...fields] = rest.match(/[^ \t\r]+/g);
  const sizes = [fields.pop(), op === dialect.headed ? fields.pop() : "0"];
  if (!sizes.every((size) => /^\d{1,9}$/.test(size))) return;
  const [size, headerSize] = sizes.map(Number), address = readAddress(fields, dialect);
  if (!address || headerSize > size || size > LIMITS.maxPayload) return;
  if (!wire.startsWith("\r\n", lineBytes + size)) return;
  const body = wire.substr(lineBytes, size);
  const [headers, payload] = [body.slice(0, headerSize), body.slice(headerSize)];
  return [{ subject, ...address, headers, payload }, lineBytes + size + 2];
}

function readFrames(wire, dialect, maxControlLine?) {
  const frames = [];
  for (let read; (read = readFrame(wire, dialect, maxControlLine)); wire = wire.slice(read[1])) {
    frames.push(read[0]);
  }
  return { frames, unread: wire.length };
}

function describe(view) {
  return {
    subject: view.subject(),
    sid: Math.min(view.sid, 1e15),
    reply: view.reply(),
    queues: view.queues(),
    headers: textOf(view.headers()),
    payload: textOf(view.payload()),
  };
}

const delivered = new Block(1024);

/** What the relay would send on must be one frame that says the same. */
function checkDelivery(view, message) {
  delivered.length = 0;
  putDeliveries(delivered, runOf(view), "7", true);
  assert(
    delivered.length <= deliveryOverhead(runOf(view), "7") + view.size,
    "A delivery overran its room",
  );
  assertSame(
    readFrame(textOf(delivered.view()), FROM_SERVER, Infinity),
    [{ ...message, sid: 7, queues: [] }, delivered.length],
  );
}

function checkJson(parse, argument) {
  try {
    assert(typeof parse(argument) === "object");
  } catch (error) {
    if (!(error instanceof ProtocolError)) throw error;
  }
}

/** `jsonParsers` has a function for each operation whose argument is JSON. */
export function wireTarget(dialect, corpus, jsonParsers) {
  return {
    generate: (random) => mutatedStream(random, corpus),
    check(input, random) {
      const wire = input + PADDING, bytes = bytesOf(wire), frames = [];
      const parser = new Parser(dialect, LIMITS, {
        onMessage(view) {
          frames.push(describe(view));
          checkDelivery(view, frames.at(-1));
        },
        onControl(op, argument) {
          frames.push({ op, argument });
          if (jsonParsers[op]) checkJson(jsonParsers[op], argument);
        },
      });
      const maxPiece = random.pick([3, 40, 400, 100_000]);
      let refused = false;
      try {
        for (let at = 0; at < bytes.length;) {
          const piece = bytes.subarray(at, at += 1 + random.below(maxPiece));
          parser.feed(piece);
          piece.fill(10); // As a read buffer is reused.
        }
      } catch (error) {
        if (!(error instanceof ProtocolError)) throw error;
        refused = true;
      }
      assert(refused, "The parser still waits, past its limits");
      const expected = readFrames(wire, dialect);
      assertSame(frames, expected.frames);
      return expected.unread > PADDING.length ? "refused" : "accepted";
    },
  };
}
