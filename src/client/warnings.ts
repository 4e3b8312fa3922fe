/** Beyond this many it starts over, and so may repeat itself. */
const MAX_REMEMBERED = 1024;

const given = new Set<string>();

/**
 * Tells of a likely mistake in a call that goes on all the same, once in a process for each `key`.
 * It bypasses `onError`, which many programs treat as fatal.
 */
export function warnOnce(key: string, explain: () => string): void {
  if (given.has(key)) return;
  if (given.size === MAX_REMEMBERED) given.clear();
  given.add(key);
  console.warn(`Skerry warning: ${explain()}`);
}
