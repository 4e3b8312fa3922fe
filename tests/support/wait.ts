/** Polls until `condition` (which may be async) gives a true value, and returns that. */
export async function until(condition, what = String(condition), timeoutMs = 30_000) {
  const deadline = performance.now() + timeoutMs;
  while (true) {
    const value = await condition();
    if (value) return value;
    if (performance.now() > deadline) throw new Error(`Timed out waiting for ${what}`);
    await new Promise((resolve) => setTimeout(resolve, 5));
  }
}
