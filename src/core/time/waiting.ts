/** While it has work, Deno asks the system which sockets are ready only once in this many turns. */
const TURNS_PER_POLL = 61;
/** After this long, the turns up to the next poll are taken at once, which costs about 0.2 ms. */
const MAX_UNPOLLED_MS = 4;

let turns = 0, firstTurnAt = 0, yielding: Promise<void> | undefined;

/** Lets timers and other sockets have their turn. */
export function yieldToEventLoop(): Promise<void> {
  return yielding ??= takeTurns();
}

async function takeTurns(): Promise<void> {
  if (turns === 0) firstTurnAt = performance.now();
  do {
    await new Promise((resolve) => setImmediate(resolve));
    turns = (turns + 1) % TURNS_PER_POLL;
  } while (turns > 0 && performance.now() - firstTurnAt > MAX_UNPOLLED_MS);
  yielding = undefined;
}

/** Whether `promise` settles within `ms`. It leaves no timer behind. */
export async function settlesWithin(promise: Promise<unknown>, ms: number): Promise<boolean> {
  const { promise: outcome, resolve } = Promise.withResolvers<boolean>();
  const timer = setTimeout(resolve, ms, false);
  promise.then(() => resolve(true), () => resolve(true));
  const settled = await outcome;
  clearTimeout(timer);
  return settled;
}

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

/** Looks every `stepMs`, for a wait that is short. It rejects with the reason why `signal` aborted. */
export async function pauseUntil(
  isMet: () => boolean,
  signal: AbortSignal,
  stepMs: number = 10,
): Promise<void> {
  for (signal.throwIfAborted(); !isMet(); signal.throwIfAborted()) await pause(stepMs, signal);
}
