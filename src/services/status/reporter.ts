import { fromWire, toWire, type WireText } from "../../core/message/text.ts";
import { settlesWithin } from "../../core/time/waiting.ts";
import type { Uplink } from "../uplink/link/uplink.ts";
import { ASK_SUBJECT, FORMAT, SITE_PREFIX, type Status } from "./format.ts";
import { News } from "./news.ts";

const CHECK_MS = 2000;
/** How long a stop waits for room on the link. */
const FAREWELL_MS = 500;
/** Requests beyond these go unanswered while the link is full. */
const MAX_WAITING_REPLIES = 16;

/** Tells the hub how this relay is: when asked, at link-up, at a change of health and at a stop. */
export class Reporter {
  readonly #link: Uplink;
  readonly #read: () => Status;
  readonly #subject: WireText;
  readonly #news = new News();
  /** The subjects that are owed a status. It is read when it leaves, so it is never stale. */
  readonly #owed = new Set<WireText>();
  readonly #running = new DisposableStack();
  #sending: Promise<void> | undefined;

  constructor(link: Uplink, read: () => Status) {
    this.#link = link;
    this.#read = read;
    this.#subject = toWire(SITE_PREFIX + link.settings.name);
    this.#running.defer(link.listen({
      filter: toWire(ASK_SUBJECT),
      onMessage: (message) => this.#owe(message.hasReply ? message.reply() : this.#subject),
      onRefused: () => this.#warn("subscribe to", ASK_SUBJECT),
    }));
    this.#running.defer(link.watch({ onUp: () => this.#owe(this.#subject) }));
    this.#running.adopt(setInterval(() => this.#check(), CHECK_MS), clearInterval);
    if (link.isUp) this.#owe(this.#subject);
  }

  /** Call it before the link closes, which gives the hub a moment to read the last status. */
  async close(): Promise<void> {
    this.#running.dispose();
    if (this.#link.isUp) await settlesWithin(this.#owe(this.#subject), FAREWELL_MS);
    this.#owed.clear();
  }

  #check(): void {
    if (!this.#link.isUp || this.#owed.has(this.#subject)) return;
    if (this.#news.admits(this.#read(), performance.now())) this.#owe(this.#subject);
  }

  #owe(subject: WireText): Promise<void> {
    if (subject === this.#subject || this.#owed.size < MAX_WAITING_REPLIES) this.#owed.add(subject);
    return this.#sending ??= this.#sendOwed();
  }

  async #sendOwed(): Promise<void> {
    // Waiting first leaves the link's read loop, and gives a burst of requests one answer.
    while (await this.#link.room() && this.#owed.size > 0) {
      const status = this.#read(), stopped = this.#running.disposed || undefined;
      const json = JSON.stringify({
        v: FORMAT,
        name: this.#link.settings.name,
        ...status,
        stopped,
      });
      for (const subject of this.#owed) {
        const outcome = this.#link.send(subject, json);
        if (outcome === "busy") break;
        this.#owed.delete(subject);
        if (subject === this.#subject) this.#news.told(status);
        if (outcome === "forbidden") this.#warn("publish on", fromWire(subject));
      }
      if (this.#owed.size === 0) break;
    }
    // The link may have come back meanwhile, and is then owed its first status.
    if (!this.#link.isUp) this.#owed.clear();
    this.#sending = this.#owed.size > 0 ? this.#sendOwed() : undefined;
  }

  #warn(action: string, subject: string): void {
    const message =
      `The hub does not permit this relay's status. Let its user ${action} the subject`;
    this.#link.broker.logger.warn(message, { subject });
  }
}
