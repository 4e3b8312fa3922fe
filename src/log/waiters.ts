/** Those who wait for a log to reach an offset. */
export class Waiters {
  readonly #all = new Set<{ offset: number; settle(reached: boolean): void }>();

  /** True once `offset` is reached; false if `signal` aborts or the log closes first. */
  add(offset: number, signal: AbortSignal | undefined): Promise<boolean> {
    return new Promise((resolve) => {
      const abort = (): void => waiter.settle(false);
      const waiter = {
        offset,
        settle: (reached: boolean): void => {
          this.#all.delete(waiter);
          signal?.removeEventListener("abort", abort);
          resolve(reached);
        },
      };
      this.#all.add(waiter);
      signal?.addEventListener("abort", abort);
    });
  }

  reach(lastOffset: number): void {
    for (const waiter of this.#all) if (waiter.offset <= lastOffset) waiter.settle(true);
  }

  close(): void {
    for (const waiter of this.#all) waiter.settle(false);
  }
}
