/** Resolves after `ms`, or as soon as `signal` aborts. */
export function pause(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) return resolve();
    const end = (): void => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = ms < Infinity ? setTimeout(end, ms) : undefined;
    signal.addEventListener("abort", end);
  });
}

/** Soon after a fresh failure, and rarely after a lasting one, which spares a metered link. */
export function retryDelayMs(failingSince: number, maxMs: number): number {
  return Math.min(Math.max((performance.now() - failingSince) / 4, 200), maxMs);
}
