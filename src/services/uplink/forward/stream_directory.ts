import { fromWire, toWire, type WireText } from "../../../core/message/text.ts";
import type { Ack } from "./ack.ts";
import { type Answer, hubError, type HubSession, isSilence, type Line } from "./hub_session.ts";
import { describeStream, foreignStream, lists, type Stream } from "./streams.ts";

/** Subjects that are remembered as having no stream. */
const MAX_STREAMLESS = 4096;
/** Subjects whose stream is remembered. Full, it starts over. */
const MAX_ROUTES = 10_000;
/** JetStream is not enabled for the account, or for the server. */
const NO_JETSTREAM = [10039, 10076];

/** Which stream has answered on which subject. It outlasts a session, to spare further probes. */
interface Routes {
  readonly streams: Map<WireText, WireText>;
  /** Set once a list or a guess has misled. From then on each subject is probed. */
  isTangled: boolean;
}

const routesByLine = new WeakMap<Line, Routes>();

/** Makes a message that every stream refuses, and so names itself. */
export type Probe = () => { headers: Uint8Array; payload: Uint8Array };

/**
 * Which stream takes which subject. The streams' own lists say nothing of the hub's mappings or of
 * an import from another account, so where they fail, a probe shows who answers.
 */
export class StreamDirectory {
  readonly #hub: HubSession;
  readonly #routes: Routes;
  readonly #streams = new Map<WireText, Stream>();
  readonly #streamless = new Set<WireText>();
  /** The last subject whose probe got no answer. */
  #unanswered: WireText | undefined;
  /** The session's only stream, if it was not listed. A wrong guess is refused, and so is safe. */
  #guess: Stream | undefined;
  /** Why this account's streams cannot be asked for. */
  #noApi: unknown;

  constructor(hub: HubSession) {
    this.#hub = hub;
    this.#routes = routesByLine.get(hub.line) ?? { streams: new Map(), isTangled: false };
    routesByLine.set(hub.line, this.#routes);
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
    if (subject === this.#unanswered || this.#hub.line.hasInterest?.(subject) === false) return;
    const posted = await this.#hub.post<Ack>({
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
    const answer = await this.#hub
      .call<Answer & { streams?: string[] | null }>("STREAM.NAMES", query, { isOptional: true })
      .catch((error) => {
        if (!isSilence(error)) throw error;
        this.#noApi = error;
      });
    if (!answer?.error) return answer?.streams ?? [];
    const error = hubError("to list its streams", answer);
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
