import type { Run } from "../message_list.ts";
import type { MessageView } from "../message_view.ts";
import type { WireText } from "../text.ts";
import { expandEnvelope, type Expansion } from "./expansion.ts";
import { badBatch, type EnvelopeHeader, inspectEnvelope } from "./format.ts";

/**
 * A compressed batch on its way through the relay. It is borrowed, like a message, and is opened
 * only if someone asks for its messages, and then once.
 */
export class Envelope {
  /** The message that carries it, as a run of one. */
  readonly run: Run;
  readonly subjects: readonly WireText[];
  readonly count: number;
  readonly expandedBytes: number;
  expansion: Expansion | undefined;
  /** Why it could not be opened, if someone tried. */
  failure: unknown;

  readonly #header: EnvelopeHeader;
  readonly #maxPayload: number;

  /** Throws a `bad_batch` error. */
  constructor(run: Run, maxPayload: number) {
    this.run = run;
    this.#header = inspectEnvelope(this.carrier.payload());
    this.#maxPayload = maxPayload;
    this.subjects = this.#header.subjects;
    this.count = this.#header.count;
    this.expandedBytes = this.#header.expandedBytes;
  }

  /** It has the producer's reply subject, if that wants an answer. */
  get carrier(): MessageView {
    return this.run.messages.at(this.run.from);
  }

  /** Gives nothing if it is damaged. */
  open(): Expansion | undefined {
    if (this.expansion || this.failure) return this.expansion;
    try {
      const expansion = expandEnvelope(this.carrier.payload(), this.#header);
      if (expansion.largestBytes > this.#maxPayload) {
        throw badBatch(`a message is over the maximum payload of ${this.#maxPayload} bytes`);
      }
      this.expansion = expansion;
    } catch (error) {
      this.failure = error;
    }
    return this.expansion;
  }
}
