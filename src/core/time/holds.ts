/** What a sender has been asked to wait for. This is the one way in which any sender is slowed. */
export class Holds {
  #pending: Set<Promise<unknown>> | undefined = undefined;

  get isEmpty(): boolean {
    return this.#pending === undefined;
  }

  add(released: Promise<unknown>): void {
    (this.#pending ??= new Set()).add(released);
  }

  /** Resolves when none is left, also of those that are added meanwhile. */
  async released(): Promise<void> {
    for (let pending; (pending = this.#pending);) {
      const { size } = pending;
      await Promise.allSettled(pending);
      if (pending.size === size) this.#pending = undefined;
    }
  }
}
