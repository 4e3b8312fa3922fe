import { fromWire, toWire, type WireText } from "../../../core/message/text.ts";
import { type Answer, JetStreamError } from "./api.ts";
import type { PubAck } from "./pub_ack.ts";
import { type HubTransport, isSilence, type JetStreamRequester } from "./requester.ts";
import { describeStream, foreignStream, lists, type Stream } from "./streams.ts";

/** Subjects that are remembered as having no stream. */
const MAX_STREAMLESS = 4096;
/** Subjects whose stream is remembered. Full, it starts over. */
const MAX_ROUTES = 10_000;
/** JetStream is not enabled for the account, or for the server. */
const NO_JETSTREAM = [10039, 10076];

/** Which stream has answered on which subject. It outlasts a requester, to spare further probes. */
interface Routes {
  readonly streams: Map<WireText, WireText>;
  /** Set once a list or a guess has misled. From then on each subject is probed. */
  isTangled: boolean;
}

const routesByTransport = new WeakMap<HubTransport, Routes>();

/** Makes a message that every stream refuses, and so names itself. */
export type Probe = () => { headers: Uint8Array; payload: Uint8Array };

/**
 * Which stream takes which subject. The streams' own lists say nothing of the hub's mappings or of
 * an import from another account, so where they fail, a probe shows who answers.
 */
export class StreamDirectory {
  readonly #hub: JetStreamRequester;
  readonly #routes: Routes;
  readonly #streams = new Map<WireText, Stream>();
  readonly #streamless = new Set<WireText>();
  /** The last subject whose probe got no answer. */
  #unanswered: WireText | undefined;
  /** The only stream met so far, if it was not listed. A wrong guess is refused, so is safe. */
  #guess: Stream | undefined;
  /** Why this account's streams cannot be asked for. */
  #noApi: unknown;

  constructor(hub: JetStreamRequester) {
    this.#hub = hub;
    this.#routes = routesByTransport.get(hub.transport) ?? { streams: new Map(), isTangled: false };
    routesByTransport.set(hub.transport, this.#routes);
  }

  known(subject: WireText): Stream | undefined {
    const name = this.#routes.streams.get(subject);
    if (name !== undefined) return this.#streams.get(name);
    return this.#routes.isTangled ? undefined : this.#listing(subject) ?? this.#guess;
  }

  /** With `probe`, it also asks the subject itself where the lists cannot be had or trusted. */
  async find(subject: WireText, probe?: Probe): Promise<Stream | undefined> {
    const known = this.known(subject), name = this.#routes.streams.get(subject);
    if (known) return known;
    if (name !== undefined) return await this.#named(name, subject);
    const listed = this.#listing(subject) ?? await this.#ask(subject);
    const isUnsure = listed ? this.#routes.isTangled && listed.answers : this.#noApi;
    const stream = (isUnsure && probe ? await this.probe(subject, probe) : undefined) ?? listed;
    if (!stream && probe && this.#noApi) throw this.#noApi;
    return stream;
  }

  async probe(subject: WireText, probe: Probe): Promise<Stream | undefined> {
    if (subject === this.#unanswered || this.#hub.transport.hasInterest?.(subject) === false) {
      return;
    }
    const posted = await this.#hub.post<PubAck>({
      subject,
      ...probe(),
      isOptional: true,
      accepts: ({ stream, error }) =>
        typeof error?.err_code === "number" && typeof stream === "string" && stream !== "",
    });
    const ack = typeof posted === "string" ? undefined : await posted.answer.catch((error) => {
      if (!isSilence(error)) throw error;
    });
    if (!ack) return void (this.#unanswered = subject);
    this.#remember(subject, toWire(ack.stream!));
    return await this.#named(toWire(ack.stream!), subject);
  }

  /** Another stream than the expected one has answered on `subject`. */
  async correct(subject: WireText, name: WireText): Promise<Stream> {
    this.#remember(subject, name);
    const stream = await this.#named(name, subject);
    // One that lists the subject has merely replaced another.
    if (!lists(stream, subject)) this.#routes.isTangled = true;
    return stream;
  }

  /** Nothing has answered on `subject`, so its route may be gone. */
  forget(subject: WireText): void {
    this.#routes.streams.delete(subject);
  }

  #remember(subject: WireText, name: WireText): void {
    if (this.#routes.streams.size >= MAX_ROUTES) this.#routes.streams.clear();
    this.#routes.streams.set(subject, name);
  }

  #listing(subject: WireText): Stream | undefined {
    for (const stream of this.#streams.values()) if (lists(stream, subject)) return stream;
  }

  async #ask(subject: WireText): Promise<Stream | undefined> {
    if (this.#noApi || this.#streamless.has(subject)) return undefined;
    const names = await this.#namesFor(subject);
    for (const name of names) {
      const stream = await describeStream(this.#hub, toWire(name));
      if (stream && lists(stream, subject)) return this.#add(stream, subject);
    }
    if (this.#streamless.size < MAX_STREAMLESS) this.#streamless.add(subject);
    return undefined;
  }

  /** An account that only imports the subject needs no JetStream of its own. */
  async #namesFor(subject: WireText): Promise<string[]> {
    const query = { subject: fromWire(subject) };
    const answer: (Answer & { streams?: string[] | null }) | void = await this.#hub
      .request("STREAM.NAMES", query, { isOptional: true })
      .catch((error) => {
        if (!isSilence(error)) throw error;
        this.#noApi = error;
      });
    if (!answer?.error) return answer?.streams ?? [];
    const error = new JetStreamError("to list its streams", answer);
    if (!NO_JETSTREAM.includes(answer.error.err_code!)) throw error;
    this.#noApi = error;
    return [];
  }

  async #named(name: WireText, subject: WireText): Promise<Stream> {
    const known = this.#streams.get(name);
    if (known) return known;
    if (!this.#noApi && !this.#streamless.has(subject)) await this.#namesFor(subject);
    const stream = this.#noApi ? undefined : await describeStream(this.#hub, name);
    return this.#add(stream ?? foreignStream(name), subject);
  }

  #add(stream: Stream, subject: WireText): Stream {
    this.#streams.set(stream.name, stream);
    // With two, what is refused for a wrong guess could be passed by what is sent rightly.
    this.#guess = this.#streams.size === 1 && !lists(stream, subject) ? stream : undefined;
    return stream;
  }
}
