// These work on ordinary text and on wire text alike, if both arguments are of one kind.

const SEPARATORS = /[ \t\r\n]/;

/** Whether one may subscribe to `filter`: no empty token, no blank, and `>` only at the end. */
export function isValidFilter(filter: string): boolean {
  if (SEPARATORS.test(filter)) return false;
  const tokens = filter.split(".");
  return tokens.every((token, i) => token !== "" && (token !== ">" || i === tokens.length - 1));
}

export function hasWildcard(filter: string): boolean {
  return /(^|\.)[*>](\.|$)/.test(filter);
}

/** Whether `subject` is valid and names one subject only. */
export function isLiteralSubject(subject: string): boolean {
  return isValidFilter(subject) && !hasWildcard(subject);
}

/** Whether `filter` matches `subject`, in which a wildcard counts as an ordinary token. */
export function matches(filter: string, subject: string): boolean {
  for (let wanted = 0, at = 0;;) {
    const wantedEnd = tokenEnd(filter, wanted), end = tokenEnd(subject, at);
    const wildcard = wantedEnd - wanted === 1 ? filter[wanted] : "";
    if (end === at) return false;
    if (wildcard === ">") return !subject.includes("..", end) && !subject.endsWith(".");
    if (wildcard !== "*") {
      if (wantedEnd - wanted !== end - at) return false;
      while (at < end) if (filter.charCodeAt(wanted++) !== subject.charCodeAt(at++)) return false;
    }
    const isLast = end === subject.length;
    if (isLast || wantedEnd === filter.length) return isLast && wantedEnd === filter.length;
    wanted = wantedEnd + 1;
    at = end + 1;
  }
}

function tokenEnd(text: string, start: number): number {
  const dot = text.indexOf(".", start);
  return dot < 0 ? text.length : dot;
}

/** Whether `outer` matches every subject that `inner` does. */
export function covers(outer: string, inner: string): boolean {
  const isOpen = (filter: string): boolean => filter === ">" || filter.endsWith(".>");
  return matches(outer, inner) && (isOpen(outer) || !isOpen(inner));
}

/** Whether some subject matches both filters. */
export function overlaps(first: string, second: string): boolean {
  const a = first.split("."), b = second.split(".");
  for (let i = 0; i < a.length && i < b.length; i++) {
    if (a[i] === ">" || b[i] === ">") return true;
    if (a[i] !== "*" && b[i] !== "*" && a[i] !== b[i]) return false;
  }
  return a.length === b.length;
}

/** Whether one of `filters` matches some of the subjects of `whole`, but not all. */
export function splits(filters: readonly string[], whole: string): boolean {
  return filters.some((filter) => overlaps(filter, whole) && !covers(filter, whole));
}

const ACK_PREFIX = "$JS.ACK.", DOLLAR = 36, STAR = 42, DOT = 46, GREATER = 62;

/** Only JetStream gives such a reply subject. A client's could pass for a delivery on any subject. */
export function isAckSubject(bytes: Uint8Array, start: number, end: number): boolean {
  return end - start > ACK_PREFIX.length && bytes[start] === DOLLAR &&
    startsWith(bytes, start, end, ACK_PREFIX);
}

/** After these comes a stream's or a bucket's name, and then a key. */
const KEYED = ["$JS.API.DIRECT.GET.", "$KV."];
const NUMBERS_IN_ACK = 5;

/**
 * Some of JetStream's subjects are new nearly each time. In those, this is where the part ends that
 * names a consumer, a stream or a bucket. Otherwise it is 0.
 */
export function endOfStem(bytes: Uint8Array, start: number, end: number): number {
  let at = end;
  if (isAckSubject(bytes, start, end)) {
    for (let numbers = NUMBERS_IN_ACK; numbers > 0 && at > start + ACK_PREFIX.length;) {
      if (bytes[--at] === DOT && --numbers === 0) return isPlain(bytes, at + 1, end) ? at + 1 : 0;
    }
    return 0;
  }
  for (let i = 0; i < KEYED.length; i++) {
    if (startsWith(bytes, start, end, KEYED[i])) at = start + KEYED[i].length;
  }
  while (at < end && bytes[at] !== DOT) at++;
  return at < end && isPlain(bytes, at + 1, end) ? at + 1 : 0;
}

/** Whether it surely has no empty token and no wildcard. */
function isPlain(bytes: Uint8Array, start: number, end: number): boolean {
  let previous = DOT;
  for (let at = start; at < end; previous = bytes[at++]) {
    const byte = bytes[at];
    if (previous === DOT && (byte === DOT || byte === STAR || byte === GREATER)) return false;
  }
  return previous !== DOT;
}

export function startsWith(bytes: Uint8Array, start: number, end: number, text: string): boolean {
  if (end - start < text.length) return false;
  for (let i = 0; i < text.length; i++) if (bytes[start + i] !== text.charCodeAt(i)) return false;
  return true;
}
