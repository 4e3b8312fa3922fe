import { describe, RelayError } from "../../../core/message/errors.ts";
import { overlaps } from "../../../core/message/subject.ts";
import { toWire } from "../../../core/message/text.ts";
import { pause } from "../../../core/time/waiting.ts";
import { Backoff, gentleBackoff, jittered } from "../../../io/transport/backoff.ts";
import { JetStreamRequester, linkLost } from "../../../protocols/nats/jetstream/requester.ts";
import { type ApiError, failure } from "../../jetstream/errors.ts";
import type { Progress } from "../../jetstream/stream/follower.ts";
import type { Uplink } from "../link/uplink.ts";
import type { Copy } from "./copy.ts";
import type { MirrorStats } from "./stats.ts";
import { subjectsOfStore } from "./stream_config.ts";
import { CHECK_MS, Transfer } from "./transfer.ts";

const ANSWER_TIMEOUT_MS = 2000, MAX_RETRY_MS = 60_000;
/** A hub that has just started, or lost a server, says nothing for a while. So it is asked briskly. */
const BRISK_RETRY_MS = 250, BRISK_FOR_MS = 15_000;

/** Keeps one copy going: one requester while all goes well, and a new one after any failure. */
export class Mirror implements Progress {
  readonly copy: Copy;

  readonly #link: Uplink;
  readonly #ends: (() => void)[];
  readonly #done: Promise<void>;
  readonly #backoff = gentleBackoff(MAX_RETRY_MS);
  /** Each try of a full copy fetches a message in vain, and that may be a large one. */
  readonly #fullBackoff = new Backoff(100, CHECK_MS);
  #hub: JetStreamRequester | undefined;
  #transfer: Transfer | undefined;
  /** Aborts when there is a reason to start again at once. */
  #news = new AbortController();
  #stirredAt = 0;
  #problem: string | undefined;
  #isClosing = false;

  constructor(copy: Copy, link: Uplink) {
    const { name } = copy.source, ours = [...copy.filters, ...subjectsOfStore(name)];
    // Heartbeats cost too much on a metered link. These signs of a lost consumer cost nothing.
    const restart = (): void => this.#stir(linkLost());
    this.copy = copy;
    this.#link = link;
    this.#ends = [
      link.listen({ filter: toWire(`$JS.EVENT.ADVISORY.STREAM.*.${name}`), onMessage: restart }),
      link.watch({
        onUp: restart,
        onDown: restart,
        onHubChanged: restart,
        onInterest: (filter, wanted) => {
          const isOurs = wanted && this.#problem &&
            ours.some((each) => overlaps(toWire(each), filter));
          if (isOurs) this.#news.abort();
        },
      }),
    ];
    this.#done = this.#run();
  }

  get lag(): number {
    return this.copy.lag;
  }

  get activeAt(): number | undefined {
    return this.#transfer?.activeAt;
  }

  get error(): ApiError | undefined {
    const why = this.#link.isUp ? this.#problem : linkLost().message;
    return why === undefined ? undefined : failure(10029, why);
  }

  stats(): MirrorStats {
    const { isUp } = this.#link, problem = isUp ? this.#problem : undefined, { copy, lag } = this;
    const isCurrent = this.#transfer?.isWhole && lag === 0;
    return {
      state: !isUp ? "offline" : problem ? "waiting" : isCurrent ? "current" : "copying",
      problem,
      lag,
      lastSequence: copy.lastSequence,
      replacements: copy.replacements,
      ...copy.counts,
    };
  }

  /** It copies nothing more from the moment of the call. */
  async close(): Promise<void> {
    this.#isClosing = true;
    for (const end of this.#ends) end();
    this.#stir(linkLost());
    this.copy.stop();
    await this.#done;
    await this.copy.close();
  }

  #stir(reason: RelayError): void {
    this.#stirredAt = performance.now();
    this.#backoff.reset();
    this.#news.abort();
    this.#hub?.fail(reason);
  }

  async #run(): Promise<void> {
    const link = this.#link, { copy } = this;
    while (!this.#isClosing) {
      this.#news = new AbortController();
      this.#transfer = undefined;
      if (!link.isUp) {
        this.#problem = undefined;
        await pause(Infinity, this.#news.signal);
        continue;
      }
      try {
        using hub = this.#hub = new JetStreamRequester(
          link,
          ANSWER_TIMEOUT_MS,
          copy.source.external?.api,
        );
        this.#transfer = new Transfer(copy, hub, link.hubVersion, () => this.#resume());
        await this.#transfer.run();
      } catch (error) {
        if (!this.#news.signal.aborted) await pause(this.#report(error), this.#news.signal);
      }
    }
  }

  #resume(): void {
    this.#fullBackoff.reset();
    if (this.#problem) {
      this.#link.broker.logger.info("A mirror has resumed", { stream: this.copy.name });
    }
    this.#problem = undefined;
  }

  /** Returns how long to pause. */
  #report(error: unknown): number {
    const cause = describe(error), code = error instanceof RelayError ? error.code : undefined;
    if (this.#transfer?.isWhole && this.#transfer.ageMs > MAX_RETRY_MS) this.#backoff.reset();
    const waitMs = this.#backoff.nextMs(),
      isBrisk = performance.now() - this.#stirredAt < BRISK_FOR_MS;
    this.#transfer = undefined;
    // One lost consumer is no news, since the next try mends it.
    if (code === "connection_lost" && waitMs < ANSWER_TIMEOUT_MS / 2) return jittered(waitMs);
    if (cause !== this.#problem) {
      this.#link.broker.logger.warn("A mirror is waiting, and keeps what it has", {
        stream: this.copy.name,
        cause,
      });
    }
    this.#problem = cause;
    if (code === "storage_failed") return this.#fullBackoff.nextMs();
    return jittered(isBrisk && code === "timeout" ? BRISK_RETRY_MS : waitMs);
  }
}
