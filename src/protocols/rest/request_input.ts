import { Holds } from "../../core/time/holds.ts";

/** Stands in for a read loop. A request has one message, so a hold delays that or its answer. */
export class RequestInput {
  receivedBytes = 0;
  isDiscarding = false;
  readonly ended: Promise<void> = Promise.resolve();
  readonly #holds = new Holds();

  get isHeld(): boolean {
    return !this.#holds.isEmpty;
  }

  get isHalted(): boolean {
    return this.isDiscarding || this.isHeld;
  }

  hold(released: Promise<unknown>): void {
    this.#holds.add(released);
  }

  released(): Promise<void> {
    return this.#holds.released();
  }

  /** Only a batch has steps to pause between, and a request cannot send one. */
  stepThrough(step: () => boolean): undefined {
    while (step());
  }

  discardInput(): void {
    this.isDiscarding = true;
  }
}
