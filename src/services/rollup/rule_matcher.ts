import type { MessageView } from "../../core/message/message_view.ts";
import { toWire } from "../../core/message/text.ts";
import { OUTPUT_PREFIX, type Rule } from "./rule.ts";

export const NO_RULE = -1;

/** Never readings, even under `>`: summaries from here or elsewhere, our own traffic, replies. */
const IGNORED = [OUTPUT_PREFIX, "$SKERRY.", "_INBOX."];
const DOT = 46;

/** Finds the first rule that a subject matches, from its bytes. */
export class RuleMatcher {
  /** For each rule, its filters as tokens. */
  readonly #filters: string[][][];

  constructor(rules: readonly Rule[]) {
    this.#filters = rules.map(({ subjects }) => subjects.map((text) => toWire(text).split(".")));
  }

  /** For a message that some rule is known to match, which spares testing the last. */
  choose(message: MessageView): number {
    for (let i = 0; i < IGNORED.length; i++) {
      if (holds(message, message.subjectStart, IGNORED[i])) return NO_RULE;
    }
    let rule = 0;
    while (rule < this.#filters.length - 1 && !this.matches(rule, message)) rule++;
    return rule;
  }

  matches(rule: number, message: MessageView): boolean {
    const filters = this.#filters[rule];
    for (let i = 0; i < filters.length; i++) if (matchesTokens(filters[i], message)) return true;
    return false;
  }
}

function matchesTokens(tokens: readonly string[], message: MessageView): boolean {
  const { bytes, subjectEnd } = message;
  let at = message.subjectStart;
  for (let i = 0; i < tokens.length; i++) {
    if (at >= subjectEnd) return false;
    const token = tokens[i], start = at;
    if (token === ">") return true;
    while (at < subjectEnd && bytes[at] !== DOT) at++;
    if (token !== "*" && (at - start !== token.length || !holds(message, start, token))) {
      return false;
    }
    at++;
  }
  return at > subjectEnd;
}

/** Whether the subject has `text` at `start`. */
function holds({ bytes, subjectEnd }: MessageView, start: number, text: string): boolean {
  if (start + text.length > subjectEnd) return false;
  for (let i = 0; i < text.length; i++) if (bytes[start + i] !== text.charCodeAt(i)) return false;
  return true;
}
