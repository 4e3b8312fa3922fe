import { describe } from "../../../core/message/errors.ts";
import { printable, toWire, utf8Decoder, type WireText } from "../../../core/message/text.ts";
import type { Origin } from "../../../core/registry/origin.ts";
import { formatSeconds } from "../headers.ts";
import * as json from "../json.ts";
import type { Site } from "../site.ts";
import type { Demand, Supply } from "./demand.ts";
import { Destination } from "./destination.ts";

const { MAX_INTEGER, NANOS_PER_MS } = json;
/** Pulls take turns, with up to this many messages each while there are enough for all. */
const MAX_TURN = 256;
const MIN_HEARTBEAT_MS = 10;

const pullRequest = json.object({
  batch: json.integer,
  max_bytes: json.integer,
  expires: json.integer,
  idle_heartbeat: json.integer,
  no_wait: json.flag,
});

interface Pull {
  readonly destination: Destination;
  /** What it has yet to get. No bytes means no limit on them. */
  messages: number;
  bytes: number;
  hasReceived: boolean;
  readonly isImpatient: boolean;
  readonly expiresAt: number;
  readonly heartbeatMs: number;
  heartbeatAt: number;
}

/** The requests that wait for a pull consumer's messages. */
export class Pulls implements Demand {
  readonly #site: Site;
  readonly #supply: Supply;
  /** The first is the one whose turn it is. */
  #waiting: Pull[] = [];
  /** How many more messages that one gets in this turn. */
  #turn = 0;
  #impatient = 0;

  constructor(site: Site, supply: Supply) {
    this.#site = site;
    this.#supply = supply;
  }

  /** It forgets those whose clients have gone. */
  get count(): number {
    this.#dropWhere((pull) => !pull.destination.hasInterest);
    return this.#waiting.length;
  }

  get isIdle(): boolean {
    return this.#waiting.length === 0;
  }

  get isPresent(): boolean {
    return this.count > 0;
  }

  add(reply: WireText, body: Uint8Array, asker: Origin): void {
    const supply = this.#supply, now = supply.now(), request = readRequest(body);
    const destination = new Destination(this.#site, reply, asker, () => supply.wake());
    if (typeof request === "string") return destination.status(`400 Bad Request - ${request}`);
    const { batch = 1, max_bytes = 0, expires = Infinity, idle_heartbeat = Infinity } = request;
    const refusal = this.#refusalOf(request);
    // A client that expects heartbeats finds out by their absence, and would otherwise spin.
    if (refusal === "409 Exceeded MaxWaiting" && request.idle_heartbeat) return;
    if (refusal) return destination.status(refusal);
    const heartbeatMs = Math.max(idle_heartbeat / NANOS_PER_MS, MIN_HEARTBEAT_MS);
    const pull: Pull = {
      destination,
      messages: Math.max(batch, 1),
      bytes: Math.max(max_bytes, 0),
      hasReceived: false,
      isImpatient: request.no_wait === true,
      expiresAt: now + expires / NANOS_PER_MS,
      heartbeatMs,
      heartbeatAt: now + heartbeatMs,
    };
    this.#waiting.push(pull);
    this.#count(pull, 1);
    supply.tickAt(Math.min(pull.expiresAt, pull.heartbeatAt));
  }

  isOpen(): boolean {
    const waiting = this.#waiting;
    if (this.#turn > 0 && !waiting[0].destination.isHeld) return true;
    for (let left = waiting.length; left > 0; left--) {
      const { destination } = waiting[0];
      if (!destination.hasInterest) this.#finish();
      else if (destination.isHeld) waiting.push(waiting.shift()!);
      else {
        const share = waiting.length === 1 ? MAX_TURN : this.#supply.available / waiting.length;
        this.#turn = Math.max(1, Math.min(Math.floor(share), MAX_TURN));
        return true;
      }
    }
    this.#turn = 0;
    return false;
  }

  claim(bytes: number): Destination | undefined {
    const pull = this.#waiting[0];
    if (pull.bytes > 0 && bytes > pull.bytes) {
      end(pull, "409 Message Size Exceeds MaxBytes");
      return void this.#finish();
    }
    pull.messages = pull.bytes === bytes ? 0 : pull.messages - 1;
    if (pull.bytes > 0) pull.bytes -= bytes;
    return pull.destination;
  }

  sent(now: number): void {
    const waiting = this.#waiting, pull = waiting[0];
    pull.hasReceived = true;
    pull.heartbeatAt = now + pull.heartbeatMs;
    if (pull.messages === 0) {
      if (pull.bytes > 0) end(pull, "409 Batch Completed");
      this.#finish();
    } else if (--this.#turn === 0) waiting.push(waiting.shift()!);
  }

  rest(isDrained: boolean): void {
    this.#turn = 0;
    if (!isDrained || this.#impatient === 0) return;
    this.#dropWhere(({ destination, isImpatient, hasReceived, expiresAt }) => {
      const isOver = isImpatient && (hasReceived || expiresAt === Infinity);
      if (isOver) destination.status("404 No Messages");
      return isOver;
    });
  }

  tick(now: number): number {
    let next = Infinity;
    this.#dropWhere((pull) => {
      const { destination, expiresAt } = pull;
      if (expiresAt <= now) end(pull, "408 Request Timeout");
      else if (pull.heartbeatAt <= now) {
        if (!destination.hasInterest) return true;
        // As in nats-server, one that is held up by unacknowledged messages waits no longer.
        if (pull.isImpatient && pull.hasReceived) {
          return destination.status("404 No Messages"), true;
        }
        destination.status("100 Idle Heartbeat", this.#supply.progress());
        pull.heartbeatAt = now + pull.heartbeatMs;
      }
      if (expiresAt > now) next = Math.min(next, expiresAt, pull.heartbeatAt);
      return expiresAt <= now;
    });
    return next;
  }

  close(status?: string): void {
    for (const { destination } of status ? this.#waiting : []) destination.status(status!);
    this.#dropWhere(() => true);
  }

  #refusalOf(request: Exclude<ReturnType<typeof readRequest>, string>): string | undefined {
    const { config, available } = this.#supply, { max_batch, max_expires, max_bytes } = config;
    if (request.batch! > max_batch!) return `409 Exceeded MaxRequestBatch of ${max_batch}`;
    if (request.expires! > max_expires!) {
      const ms = max_expires! / NANOS_PER_MS;
      return `409 Exceeded MaxRequestExpires of ${
        ms < 1000 ? `${ms}ms` : formatSeconds(ms / 1000)
      }`;
    }
    if (request.max_bytes! > max_bytes!) return `409 Exceeded MaxRequestMaxBytes of ${max_bytes}`;
    if (request.no_wait) {
      if (available === 0 && !request.expires) return "404 No Messages";
      const wanted = this.count && this.#waiting.reduce((sum, { messages }) => sum + messages, 0);
      if (available > 0 && available < wanted) return "408 Requests Pending";
    }
    const isFull = this.#waiting.length >= config.max_waiting! && this.count >= config.max_waiting!;
    // Even when memory is short, each consumer can be worked off.
    const isShort = !this.#site.account.hasRoomForPull && this.count > 0;
    return isFull || isShort ? "409 Exceeded MaxWaiting" : undefined;
  }

  #finish(): void {
    this.#count(this.#waiting.shift()!, -1);
    this.#turn = 0;
  }

  #dropWhere(isOver: (pull: Pull) => boolean): void {
    if (this.#waiting.length === 0) return;
    this.#waiting = this.#waiting.filter((pull) => !isOver(pull) || void this.#count(pull, -1));
    this.#turn = 0;
  }

  #count({ isImpatient }: Pull, change: number): void {
    this.#site.account.pulls += change;
    if (isImpatient) this.#impatient += change;
  }
}

function end({ destination, messages, bytes }: Pull, status: string): void {
  destination.status(status, { "Nats-Pending-Messages": messages, "Nats-Pending-Bytes": bytes });
}

/** Gives text if it is wrong. A bare number is a count of messages. */
function readRequest(
  body: Uint8Array,
): ReturnType<typeof json.readJson<typeof pullRequest>> | string {
  const text = utf8Decoder.decode(body).trim();
  if (!text.startsWith("{")) return { batch: Math.min(Number.parseInt(text) || 1, MAX_INTEGER) };
  try {
    const request = json.readJson(pullRequest, body);
    const isTooSlow = 2 * request.idle_heartbeat! > (request.expires ?? 0);
    return isTooSlow ? "heartbeat value too large" : request;
  } catch (error) {
    return toWire(printable(describe(error)));
  }
}
