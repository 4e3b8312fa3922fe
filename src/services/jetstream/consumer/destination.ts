import { MessageList } from "../../../core/message/message_list.ts";
import { composeMessage } from "../../../core/message/message_view.ts";
import { isAckSubject } from "../../../core/message/subject.ts";
import type { WireText } from "../../../core/message/text.ts";
import type { Origin } from "../../../core/registry/origin.ts";
import { NOBODY, Route } from "../../../core/registry/route.ts";
import { statusHeaders } from "../headers.ts";
import type { Recipient } from "../outlet.ts";
import type { Site } from "../site.ts";

/** After this much, it waits until a subscriber has room for more. */
const BURST_BYTES = 256 << 10;

/** The subject that a consumer's messages go to, while they keep subjects of their own. */
export class Destination implements Recipient, Origin {
  readonly subject: WireText;
  /** Set while its subscribers are behind. */
  isHeld = false;

  readonly #site: Site;
  /** Who pulled, unless it is a push consumer's. */
  readonly #asker: Origin | undefined;
  readonly #address: MessageList;
  readonly #onRoom: () => void;
  #burstBytes = 0;

  constructor(site: Site, subject: WireText, asker: Origin | undefined, onRoom: () => void) {
    this.subject = subject;
    this.#site = site;
    this.#asker = asker;
    this.#address = MessageList.of(composeMessage(subject, ""));
    this.#onRoom = onRoom;
  }

  get hasInterest(): boolean {
    return !this.#route().isEmpty;
  }

  /**
   * Whether someone has subscribed to just this subject, in that queue group or in none. A wildcard
   * does not count, or one who watches ">" would get the messages before their client is ready.
   */
  hasSubscriber(queue: WireText): boolean {
    const route = this.#route(), atHub = route.remote?.target;
    return [route, ...atHub instanceof Route ? [atHub] : []]
      .flatMap(({ topics, groups }) => [...topics, ...groups.flat()])
      .some((topic) => topic.filter === this.subject && topic.queue === queue);
  }

  status(status: string, values?: Record<string, string | number>, reply?: WireText): void {
    this.#site.outlet.status(this, this.subject, statusHeaders(status, values), reply);
  }

  send(messages: MessageList): void {
    const { broker } = this.#site, whole = this.#route();
    const route = whole.remote ? whole.narrow({ remote: undefined }) : whole;
    const topics = [...route.topics, ...route.groups.flat()];
    const routeAt = !topics.some(({ rule }) => rule) ? () => route : (index: number): Route => {
      const message = messages.at(index);
      return topics.some(({ rule }) => rule?.denies(message)) ? route.forDelivery(message) : route;
    };
    for (let i = 0; i < messages.count;) i = broker.send(routeAt(i), messages, i, this, routeAt);
    // A queue group with a member here has been served.
    if (whole.remote && whole.groups.length === 0) this.#sendToHub(messages, whole);
    this.#burstBytes += messages.at(messages.count - 1).payloadEnd;
    if (this.#burstBytes < BURST_BYTES) return;
    this.#burstBytes = 0;
    // One that has frozen is the slow-consumer rule's business, and must not stop the others.
    const rooms = topics.flatMap(({ members }) =>
      members.flatMap(({ owner }) => owner?.roomForAnswer?.() ?? [])
    );
    if (rooms.length > 0) this.hold(Promise.race(rooms));
  }

  hold(released: Promise<unknown>): void {
    if (this.isHeld) return;
    this.isHeld = true;
    released.finally(() => {
      this.isHeld = false;
      this.#onRoom();
    });
  }

  maySee(): boolean {
    return true;
  }

  #route(): Route {
    const { broker, domain } = this.#site;
    if (this.#asker) return broker.routeOfAnswer(this.#address, 0, this.#asker);
    const route = broker.registry.routeOf(this.subject);
    return route.narrow({ taps: [], remote: domain ? route.remote : undefined });
  }

  /** Between servers, a delivery goes to the inbox, and has its real subject in its reply subject. */
  #sendToHub(messages: MessageList, whole: Route): void {
    const route = whole.narrow({ ...NOBODY, remote: whole.remote });
    for (let i = 0; i < messages.count; i++) {
      const message = messages.at(i), { bytes, replyStart, replyEnd } = message;
      const suffix = isAckSubject(bytes, replyStart, replyEnd) ? `@${message.subject()}` : "";
      const parts = { reply: message.reply() + suffix as WireText, headers: message.headers() };
      const wrapped = composeMessage(this.subject, message.payload(), parts);
      this.#site.broker.send(route, MessageList.of(wrapped), 0, this);
    }
  }
}
