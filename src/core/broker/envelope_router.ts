import { expandEnvelope, type Expansion } from "../message/batch/expansion.ts";
import { badBatch, type EnvelopeHeader, inspectEnvelope } from "../message/batch/format.ts";
import type { MessageView } from "../message/message_view.ts";
import type { WireText } from "../message/text.ts";
import type { Registry } from "../registry/registry.ts";
import { congestionOf, type Route } from "../registry/route_cache.ts";
import type { Envelope, Origin } from "../registry/subscriber.ts";
import { Topic } from "../registry/topic.ts";
import { yieldToEventLoop } from "../time/waiting.ts";
import type { Counters } from "./settings.ts";

/** A few bytes of input can be this much work, after which other connections get a turn. */
const YIELD_AFTER_BYTES = 256 << 10;

/** An envelope as it arrived. It is opened only if someone asks for its messages, and then once. */
export class ArrivedEnvelope implements Envelope {
  readonly carrier: MessageView;
  /** Why it could not be opened, if someone tried. */
  failure: unknown;
  expansion: Expansion | undefined;
  readonly #header: EnvelopeHeader;
  readonly #maxPayload: number;

  /** Throws a `bad_batch` error. */
  constructor(carrier: MessageView, maxPayload: number) {
    this.carrier = carrier;
    this.#header = inspectEnvelope(carrier.payload());
    this.#maxPayload = maxPayload;
  }

  get subjects(): readonly WireText[] {
    return this.#header.subjects;
  }

  get count(): number {
    return this.#header.count;
  }

  forEach(visit: (message: MessageView, subjectIndex: number) => void): boolean {
    this.open()?.forEach(visit);
    return !this.failure;
  }

  /** Gives nothing if it is damaged. */
  open(): Expansion | undefined {
    if (!this.expansion && !this.failure) this.#expand();
    return this.expansion;
  }

  #expand(): void {
    try {
      const expansion = expandEnvelope(this.carrier.payload(), this.#header);
      if (expansion.largestBytes > this.#maxPayload) {
        throw badBatch(`a message is over the maximum payload of ${this.#maxPayload} bytes`);
      }
      this.expansion = expansion;
    } catch (error) {
      this.failure = error;
    }
  }
}

/** Routes envelopes by their tables: whole to those who can take them, expanded to the rest. */
export class EnvelopeRouter {
  readonly #registry: Registry;
  readonly #counters: Counters;
  readonly #paused = new Set<Promise<void>>();
  #expandedBytes = 0;

  constructor(registry: Registry, counters: Counters) {
    this.#registry = registry;
    this.#counters = counters;
  }

  /** What to wait for, if a tap on one of its subjects is too far behind. */
  congestionFor({ subjects }: Envelope): Promise<void> | undefined {
    if (!this.#registry.isAnyTapCongested) return undefined;
    return subjects.map((subject) => congestionOf(this.#registry.routeOf(subject))).find(Boolean);
  }

  /** Tells whether a log has taken it and will answer. Throws if it proves to be damaged. */
  route(envelope: ArrivedEnvelope, origin: Origin): boolean {
    const registry = this.#registry;
    const routes = envelope.subjects.map((subject) => registry.routeOf(subject));
    const leftOver = offerToTopics(routes, envelope, origin);
    const taps = new Set(routes.flatMap((route) => route.taps));
    let answered = false;
    for (const tap of taps) {
      if (!tap.deliverEnvelope?.(envelope, origin)) continue;
      taps.delete(tap);
      answered = true;
    }
    const rest = routes.map((route): Route => ({
      isLiteral: true,
      topics: route.topics.map((topic) => leftOver.get(topic) ?? topic)
        .filter((topic) => topic.members.length > 0),
      groups: route.groups,
      taps: route.taps.filter((tap) => taps.has(tap)),
    }));
    const wanted = rest.some(({ topics, groups, taps }, i) =>
      topics.length + groups.length + taps.length > 0 ||
      registry.remote?.wants(envelope.subjects[i])
    );
    if (wanted) {
      this.#expand(envelope, origin, (message, i) => registry.dispatch(rest[i], message, origin));
    }
    this.#account(envelope, origin);
    return answered;
  }

  /** Delivers, as ordinary messages, those whose subjects are not `denied`. */
  routeExcept(denied: ReadonlySet<WireText>, envelope: ArrivedEnvelope, origin: Origin): void {
    this.#expand(envelope, origin, (message, i) => {
      if (!denied.has(envelope.subjects[i])) this.#registry.publish(message, origin);
    });
    this.#account(envelope, origin);
  }

  /** Resolves when the messages of every envelope that was taken so far are delivered. */
  async finish(): Promise<void> {
    await Promise.all(this.#paused);
  }

  /** Waits wherever a publisher of the same messages would, or copies could fill all the memory. */
  #expand(
    envelope: ArrivedEnvelope,
    origin: Origin,
    deliver: (message: MessageView, subjectIndex: number) => void,
  ): void {
    const expansion = envelope.open();
    if (!expansion || !origin.stepThrough) return expansion?.forEach(deliver);
    const paused = origin.stepThrough(expansion.stepper(deliver));
    if (!paused) return;
    this.#paused.add(paused);
    paused.then(() => this.#paused.delete(paused));
  }

  #account({ expansion, failure }: ArrivedEnvelope, origin: Origin): void {
    this.#counters.batches++;
    if (!expansion && !failure) return;
    this.#counters.batchExpansions++;
    this.#expandedBytes += expansion?.spelledOutBytes ?? Infinity;
    if (this.#expandedBytes >= YIELD_AFTER_BYTES) {
      this.#expandedBytes = 0;
      origin.hold(yieldToEventLoop());
    }
    if (failure) throw failure;
  }
}

/** Offers it to the topics that match every subject, and maps each to its members that declined. */
function offerToTopics(routes: Route[], envelope: Envelope, origin: Origin): Map<Topic, Topic> {
  const leftOver = new Map<Topic, Topic>();
  for (const topic of routes[0].topics) {
    if (!routes.every((route) => route.topics.includes(topic))) continue;
    // A copy, since a delivery can cut a slow consumer off and so change the topic.
    const declined = [...topic.members]
      .filter((member) => member.topic && !member.deliverEnvelope(envelope, origin));
    leftOver.set(topic, new Topic(topic.filter, topic.queue, declined));
  }
  return leftOver;
}
