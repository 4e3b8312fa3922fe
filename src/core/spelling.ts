/** Fewer letters than this are part of some key by chance, unless they are its whole first word. */
const MIN_SHORTENED_LENGTH = 3;

/** A key that `given` misspells, shortens ("pass"), lengthens ("username") or ends ("timeout"). */
export function meantKey(given: string, keys: readonly string[]): string | undefined {
  const word = given.toLowerCase();
  const isKin = (key: string): boolean =>
    key.startsWith(word) || word.startsWith(key) || key.endsWith(word);
  return nearestSpelling(given, keys) ??
    keys.find((key) => word.length >= MIN_SHORTENED_LENGTH && isKin(key.toLowerCase())) ??
    keys.find((key) => key.split(/[A-Z]/)[0] === word);
}

/** The candidate that `word` is most likely a misspelling of, if any is near enough. */
export function nearestSpelling(word: string, candidates: readonly string[]): string | undefined {
  const plain = (name: string): string => name.toLowerCase().replace(/[_-]/g, "");
  const given = plain(word);
  let nearest: string | undefined, least = Infinity;
  for (const candidate of candidates) {
    const name = plain(candidate), allowed = Math.min(2, Math.floor(name.length / 3));
    if (Math.abs(name.length - given.length) > allowed) continue;
    const distance = editDistance(given, name);
    if (distance <= allowed && distance < least) [nearest, least] = [candidate, distance];
  }
  return nearest;
}

/** Swapping two neighbours is one edit, as it is one slip of the hand. */
function editDistance(a: string, b: string): number {
  let before: number[] = [], row = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      const swapped = a[i] === b[j - 1] && a[i - 1] === b[j] ? before[j - 1] + 1 : Infinity;
      next.push(Math.min(next[j] + 1, row[j + 1] + 1, row[j] + (a[i] === b[j] ? 0 : 1), swapped));
    }
    [before, row] = [row, next];
  }
  return row[b.length];
}
