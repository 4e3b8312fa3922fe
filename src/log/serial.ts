/** Runs tasks one at a time, in order. */
export class Serial {
  #last: Promise<unknown> = Promise.resolve();

  run<T>(task: () => Promise<T>): Promise<T> {
    const result = this.#last.then(task);
    this.#last = result.then(ignore, ignore);
    return result;
  }

  /** Resolves when all that is queued now has ended, well or not. */
  async idle(): Promise<void> {
    await this.#last;
  }
}

function ignore(): void {}
