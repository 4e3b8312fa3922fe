import { BlockPool } from "../../../core/message/block_pool.ts";
import { ProtocolError } from "../../../core/message/errors.ts";
import { toWire, type WireText } from "../../../core/message/text.ts";
import type { Origin } from "../../../core/registry/origin.ts";
import { settlesWithin } from "../../../core/time/waiting.ts";
import { Outbox } from "../../../io/transport/outbox.ts";
import { ReadLoop } from "../../../io/transport/read_loop.ts";
import { closeQuietly } from "../../../io/transport/socket.ts";
import { SERVER_LIMITS } from "../../../protocols/nats/dialing/dial.ts";
import { loadCreds, loginFields } from "../../../protocols/nats/dialing/login.ts";
import { FROM_HUB } from "../../../protocols/nats/wire/dialect.ts";
import { NATS_VERSION } from "../../../protocols/nats/wire/handshake.ts";
import type { ParsedMessages } from "../../../protocols/nats/wire/message_line.ts";
import { type FrameHandler, Parser } from "../../../protocols/nats/wire/parser.ts";
import { ATTEMPT_MS, type Greeting, type HubDialer } from "./dialer.ts";
import { explainHubError, LinkFailure, loopDetected, quoteHubError, toFailure } from "./failure.ts";
import { type HubInfo, parseHubInfo } from "./hub_info.ts";
import { HubInterest, MAX_HUB_SUBSCRIPTIONS } from "./hub_interest.ts";
import { type Inbound, randomToken } from "./inbound.ts";
import { LOOP_PREFIX } from "./local_interest.ts";
import { Outbound } from "./outbound.ts";
import { Pacer } from "./pacer.ts";
import type { LinkContext } from "./settings.ts";
import { TICKS_PER_TIMEOUT, Watchdog } from "./watchdog.ts";

/** The hub hangs up on a leaf that reads nothing for 10 s, so the site may only pause it briefly. */
const HOLD_PERIOD_MS = 4000, MAX_HOLD_MS = 2000;
const FLUSH_MS = 2000;

export interface LeafOwner extends LinkContext {
  readonly dialer: HubDialer;
  readonly inbound: Inbound;
  onUp(): void;
  onDown(stuckBytes: number): void;
  onHubInterest(filter: WireText, wanted: boolean): void;
  onHubChanged(): void;
}

/** One connection to the hub, from CONNECT to its last byte. */
export class LeafConnection implements FrameHandler, Origin {
  readonly isRemote = true;
  readonly greeting: Greeting;
  readonly wanted: HubInterest = new HubInterest();
  readonly outbox: Outbox;
  readonly pacer: Pacer;
  /** What is over the relay's own limits is refused one message at a time. */
  readonly input: ReadLoop = new ReadLoop(new Parser(FROM_HUB, SERVER_LIMITS, this));
  /** Set while the link is up. */
  outbound: Outbound | undefined = undefined;
  wasUp = false;

  readonly #owner: LeafOwner;
  readonly #pool = new BlockPool();
  readonly #loopSubject = LOOP_PREFIX + randomToken();
  /** The INFO that accepted the relay. */
  #terms: HubInfo | undefined;
  #failure: LinkFailure | undefined;
  #holdPeriodStart = -Infinity;
  /** The hub's PINGs since its last PONG. Our answers may be stuck behind an upload. */
  #pingsSincePong = 0;

  constructor(owner: LeafOwner, greeting: Greeting) {
    this.#owner = owner;
    this.greeting = greeting;
    this.outbox = new Outbox(this.#pool, greeting.socket, { isPatient: true });
    this.pacer = new Pacer(this.outbox);
  }

  /** Resolves, with the reason, when the connection is gone. */
  async run(): Promise<LinkFailure> {
    const { counters } = this.#owner, { outbox, input } = this;
    const stopWatching = this.#watch();
    try {
      await this.#logIn();
      await input.run(this.greeting.socket, (error) => this.#end(toFailure(error)));
    } catch (error) {
      this.#end(toFailure(error));
    }
    this.#end(new LinkFailure("The connection closed"));
    stopWatching();
    counters.sentBytes += outbox.sentBytes;
    counters.receivedBytes += input.receivedBytes;
    if (this.wasUp) counters.droppedBytes += outbox.pendingBytes;
    outbox.discard();
    return this.#failure!;
  }

  /** Gives the hub a moment to read what is pending, and hangs up. */
  async close(): Promise<void> {
    if (this.outbound) await settlesWithin(this.pacer.allRead(), FLUSH_MS);
    this.#end(new LinkFailure("The relay is closing"));
  }

  onMessages(messages: ParsedMessages): number {
    if (!this.#terms) throw new ProtocolError("a message came before the login was accepted");
    const { inbound, counters } = this.#owner;
    let taken = 0;
    while (taken < messages.count && !this.input.isHalted) {
      taken = inbound.deliver(messages, taken, this);
    }
    counters.receivedMessages += taken;
    return taken;
  }

  onControl(op: string, argument: WireText): void {
    if (op === "PONG") this.#onPong();
    else if (op === "PING") this.#onPing();
    else if (op === "LS+" || op === "LS-") this.#onInterest(op === "LS+", argument);
    else if (op === "INFO") this.#onInfo(parseHubInfo(argument));
    else if (op === "-ERR") this.#onError(quoteHubError(argument));
  }

  hold(released: Promise<void>): void {
    const now = performance.now();
    if (now - this.#holdPeriodStart >= HOLD_PERIOD_MS) this.#holdPeriodStart = now;
    const leftMs = this.#holdPeriodStart + MAX_HOLD_MS - now;
    if (leftMs > 0) this.input.hold(settlesWithin(released, leftMs));
  }

  maySee(): boolean {
    return true;
  }

  async #logIn(): Promise<void> {
    const { settings } = this.#owner, { name } = settings, { address, info } = this.greeting;
    const identity = loginFields(await loadCreds({ ...settings, ...address.login }), info.nonce);
    // `cluster` stops an echo by way of a stale link, and `remote_account` lets this one evict it.
    const request = { name, cluster: name, remote_account: "$G", version: NATS_VERSION };
    const json = JSON.stringify({ ...request, headers: true, ...identity });
    this.outbox.send(toWire(`CONNECT ${json}\r\n`));
    this.pacer.ping();
  }

  /** Returns a function that stops it. */
  #watch(): () => void {
    const { settings: { timeoutMs }, dialer } = this.#owner, { input, pacer } = this;
    const tickMs = timeoutMs / TICKS_PER_TIMEOUT;
    const onDead = (isReachable = false): void =>
      this.#end(new LinkFailure("The hub stopped answering"), isReachable);
    let seenBytes = 0;
    const watchdog = new Watchdog(tickMs, {
      hasStirred: () => seenBytes < (seenBytes = input.receivedBytes) || input.isHeld,
      bytesToNextPong: () => pacer.bytesToNextPong,
      ping: () => {
        this.#pool.trim();
        if (this.outbound) pacer.ping();
      },
      probe: (signal) => dialer.isReachable(this.greeting.address, signal),
      onDead,
    });
    const ticks = setInterval(() => watchdog.tick(), tickMs);
    const loginTimer = setTimeout(() => this.#terms || onDead(), ATTEMPT_MS);
    return () => {
      clearInterval(ticks);
      clearTimeout(loginTimer);
      watchdog.endProbe();
    };
  }

  #onPing(): void {
    this.#pingsSincePong++;
    // Messages stop well short of this, so only a hub that pings and never reads gets here.
    const { maxPending } = this.#owner.settings;
    if (this.outbox.pendingBytes < 2 * maxPending + SERVER_LIMITS.maxPayload) {
      this.outbox.send("PONG\r\n");
    }
  }

  /** The first PONG comes after all of the hub's interest. */
  #onPong(): void {
    this.#pingsSincePong = 0;
    this.pacer.onPong();
    if (this.wasUp) return;
    if (!this.#terms) throw new ProtocolError("CONNECT was not answered with an INFO");
    this.wasUp = true;
    this.outbox.send(`LS+ ${this.#loopSubject}\r\n`);
    this.outbound = new Outbound(this.#owner, this.#terms, this.outbox, this.pacer);
    this.#owner.onUp();
  }

  #onInfo(info: HubInfo): void {
    if (info.connect_info) this.#terms = { ...this.greeting.info, ...info };
    else if (this.outbound) this.#owner.onHubChanged();
    this.#owner.dialer.discover(this.greeting.address, info);
  }

  #onInterest(isPlus: boolean, argument: WireText): void {
    const [filter, queue, members] = argument.split(/[ \t]+/) as WireText[];
    if (isPlus && filter === this.#loopSubject) return this.#end(loopDetected());
    if (filter.startsWith(LOOP_PREFIX)) return;
    const wanted = isPlus && members !== "0", outcome = this.wanted.set(filter, queue, wanted);
    if (outcome === "changed" && this.outbound) this.#owner.onHubInterest(filter, wanted);
    if (outcome === "full") {
      const fields = { limit: MAX_HUB_SUBSCRIPTIONS };
      this.#owner.broker.logger.warn(
        "Ignored a subscription from the hub, which has too many",
        fields,
      );
    }
  }

  #onError(text: string): void {
    const failure = explainHubError(text);
    if (failure) return this.#end(failure, /^stale connection/i.test(text));
    this.#owner.counters.refusedSubscriptions++;
    this.#owner.broker.logger.warn("The hub refused a subscription", { cause: text });
  }

  #end(failure: LinkFailure, wasTooSlow = false): void {
    if (this.#failure) return;
    this.#failure = failure;
    const wasUp = this.outbound !== undefined;
    // The hub's last words may be lost, but two PINGs are all that it waits for by default.
    const stuckBytes = wasTooSlow || this.#pingsSincePong >= 2 ? this.pacer.bytesToNextPong : 0;
    this.outbound?.close();
    this.outbound = undefined;
    this.input.discardInput();
    closeQuietly(this.greeting.socket);
    this.pacer.close();
    if (wasUp) this.#owner.onDown(stuckBytes);
  }
}
