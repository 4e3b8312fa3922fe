/** Longer than any client's own timeout, whose error says more. */
const PATIENCE_MS = 45_000;

/** Settles as `promise` does, or else rejects in the end with a message that names `what`. */
export async function within(promise, what, timeoutMs = PATIENCE_MS) {
  const { promise: late, reject } = Promise.withResolvers();
  const timer = setTimeout(() => reject(new Error(`Timed out waiting for ${what}`)), timeoutMs);
  try {
    return await Promise.race([promise, late]);
  } finally {
    clearTimeout(timer);
  }
}
