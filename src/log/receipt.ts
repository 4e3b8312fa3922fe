import type { RelayError } from "../protocol/errors.ts";
import type { WireText } from "../protocol/text.ts";
import type { Origin } from "../registry/subscriber.ts";
import type { Answers, Asker } from "./answers.ts";

/** The one answer to a publish, sent when every log that took it has synced it or failed. */
export class Receipt implements Asker {
  readonly origin: Origin;
  readonly reply: WireText;

  readonly #answers: Answers;
  /** One for each log still to sync, and one for the tap until it has been to them all. */
  #awaited = 1;
  #log: string | undefined = undefined;
  #offset = 0;
  #duplicate = false;
  #error: RelayError | undefined = undefined;

  constructor(answers: Answers, origin: Origin, reply: WireText) {
    this.#answers = answers;
    this.origin = origin;
    this.reply = reply;
  }

  /** Notes that a log has it, and will call `settle`. The answer names the first such log. */
  expect(log: string, offset: number, duplicate: boolean): void {
    this.#awaited++;
    if (this.#log !== undefined) return;
    this.#log = log;
    this.#offset = offset;
    this.#duplicate = duplicate;
  }

  fail(error: RelayError): void {
    this.#error ??= error;
  }

  settle(): void {
    if (--this.#awaited > 0) return;
    if (this.#error) this.#answers.refuse(this, this.#error);
    else this.#answers.acknowledge(this, this.#log!, this.#offset, this.#duplicate);
  }
}
