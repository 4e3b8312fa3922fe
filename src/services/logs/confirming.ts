import type { RelayError } from "../../core/message/errors.ts";
import type { Run } from "../../core/message/message_list.ts";
import type { Confirmation } from "../../core/registry/origin.ts";
import type { Answerer, Asker, Receipt } from "./receipt.ts";

/** Gives the answers for one run to its origin's confirmation, in place of the reply subjects. */
export class Confirming implements Answerer {
  readonly #confirmation: Confirmation;
  readonly #end: number;
  #index: number;

  constructor(confirmation: Confirmation, { from, to }: Run) {
    this.#confirmation = confirmation;
    this.#index = from;
    this.#end = to;
    confirmation.expect();
  }

  acknowledge({ log }: Receipt, _start: number, _end: number, at: number, isNew: boolean): void {
    this.#confirmation.stored?.(log, at, isNew);
    this.#advance();
  }

  refuse(_asker: Asker, error: RelayError): void {
    this.#confirmation.fail(error, this.#index);
    this.#advance();
  }

  flush(): void {}

  #advance(): void {
    if (++this.#index === this.#end) this.#confirmation.settle();
  }
}
