// Checks a caller's subjects, so that no text of theirs can become a command.
import { RelayError } from "../core/message/errors.ts";
import { isLiteralSubject, isValidFilter } from "../core/message/subject.ts";
import { printable, toWire, type WireText } from "../core/message/text.ts";

/** For a subject with its reply or queue. A server hangs up on a line of over 4 KiB. */
export const MAX_ADDRESS_BYTES = 4000;

const SPACE = 32, STAR = 42, DOT = 46, GREATER = 62, DELETE = 127;

/** Gives a subject to publish on as wire text, or throws. */
export function checkSubject(subject: string, maxBytes: number = MAX_ADDRESS_BYTES): WireText {
  if (isOrdinary(subject) && subject.length <= maxBytes) return subject as WireText;
  const wire = checkFilter(subject, maxBytes);
  if (!isLiteralSubject(subject)) {
    throw invalidSubject(subject, "only subscriptions take wildcards");
  }
  return wire;
}

/** Gives a subject to subscribe to, or a queue's name, as wire text, or throws. */
export function checkFilter(filter: string, maxBytes: number = MAX_ADDRESS_BYTES): WireText {
  if (typeof filter !== "string") throw invalidSubject(String(filter), "give a string");
  if (/[\p{Cc} ]/u.test(filter)) {
    throw invalidSubject(filter, "remove its spaces, line breaks and control characters");
  }
  if (!isValidFilter(filter)) {
    throw invalidSubject(filter, 'use non-empty tokens between dots, with ">" only at the end');
  }
  const wire = toWire(filter);
  if (wire.length > maxBytes) {
    throw invalidSubject(filter, `keep it, with its reply or queue, to ${MAX_ADDRESS_BYTES} bytes`);
  }
  return wire;
}

export function invalidSubject(subject: string, remedy: string): RelayError {
  const shown = printable(subject.length > 80 ? `${subject.slice(0, 80)}…` : subject);
  return new RelayError("invalid_subject", `Invalid subject "${shown}": ${remedy}`);
}

/** Whether it is valid, ASCII and free of wildcard characters, which one pass can tell. */
function isOrdinary(subject: string): boolean {
  if (typeof subject !== "string") return false;
  let previous = DOT;
  for (let i = 0; i < subject.length; i++) {
    const char = subject.charCodeAt(i);
    if (char <= SPACE || char >= DELETE || char === STAR || char === GREATER) return false;
    if (char === DOT && previous === DOT) return false;
    previous = char;
  }
  return previous !== DOT;
}
