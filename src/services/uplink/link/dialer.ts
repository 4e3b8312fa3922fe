import type { WireText } from "../../../core/message/text.ts";
import { pause } from "../../../core/time/waiting.ts";
import { Backoff, jittered } from "../../../io/transport/backoff.ts";
import type { ServerAddress } from "../../../io/transport/server_address.ts";
import { closeQuietly, type Socket } from "../../../io/transport/socket.ts";
import { dialServer } from "../../../protocols/nats/dialing/dial.ts";
import { LinkFailure, REFUSED_MS, toFailure, wrongPort } from "./failure.ts";
import { announcedBy, labelOf } from "./hub_address.ts";
import { type HubInfo, parseHubInfo } from "./hub_info.ts";
import type { LinkContext } from "./settings.ts";

/** Each address is tried about this often, and attempts never start closer than the gap. */
const ROUND_MS = 1000, MIN_GAP_MS = 100;
/** This bounds the attempts under way, too. */
export const ATTEMPT_MS = 10_000;
const MAX_WAIT_MS = 30_000;
const MAX_DISCOVERED = 32;
const UNTRIED = "No answer yet";

/** A connection to a hub, on which nothing has been said yet. */
export interface Greeting {
  readonly address: ServerAddress;
  readonly socket: Socket;
  readonly info: HubInfo;
}

type OnFailure = (address: ServerAddress, failure: LinkFailure) => void;

interface Candidate {
  readonly address: ServerAddress;
  /** When it may next be tried, on the monotonic clock. */
  dueAt: number;
  readonly backoff: Backoff;
  lastError?: string;
}

/** One proxy may lead to several hubs, each under its own path. */
function keyOf(address: ServerAddress): string {
  return labelOf(address) + address.path;
}

/**
 * Finds a hub that answers. An attempt that hangs does not hold up the next, since a network that
 * has come back would otherwise go unnoticed until that attempt timed out.
 */
export class HubDialer {
  readonly #link: LinkContext;
  readonly #onFailure: OnFailure;
  readonly #candidates = new Map<string, Candidate>();

  constructor(link: LinkContext, onFailure: OnFailure) {
    this.#link = link;
    this.#onFailure = onFailure;
    for (const address of link.settings.addresses) this.#add(address);
  }

  /** Tries until one greets. Gives undefined once `signal` has aborted. */
  async next(signal: AbortSignal): Promise<Greeting | undefined> {
    if (signal.aborted) return undefined;
    const race = new AbortController(), stop = (): void => race.abort();
    const attempts = new Set<Promise<unknown>>();
    let winner: Greeting | undefined;
    signal.addEventListener("abort", stop);
    while (!race.signal.aborted) {
      const candidate = this.#takeDue();
      if (candidate) {
        const attempt = this.#attempt(candidate.address, race.signal).then((greeting) => {
          attempts.delete(attempt);
          if (!greeting) return;
          if (race.signal.aborted) return closeQuietly(greeting.socket);
          winner = greeting;
          stop();
        });
        attempts.add(attempt);
      }
      await pause(MIN_GAP_MS, race.signal);
    }
    signal.removeEventListener("abort", stop);
    // A loser may be stuck in a name lookup, which cannot be cancelled. It cleans up after itself.
    if (!winner) await Promise.all(attempts);
    return winner;
  }

  /** Puts an address last in line, and off for longer each time that it refuses the relay. */
  failed(address: ServerAddress, { waitMs, message }: LinkFailure): void {
    const candidate = this.#candidates.get(keyOf(address));
    if (!candidate) return;
    candidate.lastError = message;
    const penaltyMs = waitMs && Math.max(waitMs, candidate.backoff.nextMs());
    candidate.dueAt = Math.max(candidate.dueAt, performance.now() + penaltyMs);
  }

  /** Why each address last failed, since `forgetErrors`. */
  errors(): Record<string, string> {
    return Object.fromEntries(
      this.#candidates.values().map((each) => [labelOf(each.address), each.lastError ?? UNTRIED]),
    );
  }

  forgetErrors(): void {
    for (const candidate of this.#candidates.values()) candidate.lastError = undefined;
  }

  succeeded(address: ServerAddress): void {
    this.#candidates.get(keyOf(address))?.backoff.reset();
  }

  /** Takes the full list that the hub at `source` announces. They get its login and TLS name. */
  discover(source: ServerAddress, info: HubInfo): void {
    const urls = source.isWebSocket ? info.ws_connect_urls : info.leafnode_urls;
    if (!this.#link.settings.discover || !urls) return;
    const found = urls.slice(0, MAX_DISCOVERED).flatMap((url) => announcedBy(source, url) ?? []);
    const wanted = new Set([...this.#link.settings.addresses, ...found].map(keyOf));
    for (const key of this.#candidates.keys()) {
      if (!wanted.has(key)) this.#candidates.delete(key);
    }
    for (const address of found) this.#add(address);
  }

  /** Whether a new connection to `address` is greeted before `signal` aborts. */
  async isReachable(address: ServerAddress, signal: AbortSignal): Promise<boolean> {
    const greeting = await this.#greet(address, signal).catch(() => {});
    if (greeting) closeQuietly(greeting.socket);
    return greeting !== undefined;
  }

  /** The hub sends nothing after its INFO until it is answered, so no later frame is lost here. */
  async #greet(address: ServerAddress, signal: AbortSignal): Promise<Greeting> {
    let info!: HubInfo;
    const onInfo = (argument: WireText): boolean => {
      this.#link.counters.receivedBytes += "INFO\n".length + argument.length;
      info = parseHubInfo(argument);
      if (!info.leafnode_urls) {
        throw wrongPort("this one is for clients or routes", address.isWebSocket);
      }
      return !!info.tls_required;
    };
    const { socket } = await dialServer(address, { tls: this.#link.settings.tls, onInfo }, signal);
    return { address, socket, info };
  }

  #add(address: ServerAddress): void {
    const key = keyOf(address), backoff = new Backoff(REFUSED_MS, MAX_WAIT_MS);
    if (!this.#candidates.has(key)) this.#candidates.set(key, { address, dueAt: 0, backoff });
  }

  #takeDue(): Candidate | undefined {
    const now = performance.now();
    const first = [...this.#candidates.values()].reduce((a, b) => b.dueAt < a.dueAt ? b : a);
    if (first.dueAt > now) return undefined;
    first.dueAt = now + jittered(ROUND_MS);
    return first;
  }

  async #attempt(address: ServerAddress, race: AbortSignal): Promise<Greeting | undefined> {
    const late = AbortSignal.timeout(ATTEMPT_MS);
    try {
      return await this.#greet(address, AbortSignal.any([race, late]));
    } catch (error) {
      if (race.aborted) return undefined;
      const cause = toFailure(error);
      const failure = late.aborted && cause.waitMs === 0
        ? new LinkFailure("No answer. Check the network, and that this is the leafnodes port")
        : cause;
      this.failed(address, failure);
      this.#onFailure(address, failure);
    }
  }
}
