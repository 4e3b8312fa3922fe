import type { Page } from "./source.ts";

const DEFAULT_LIMIT = 1024, MAX_LIMIT = 4096;

/** The asker's mistake. The message says what to send instead. */
export class BadQuery extends Error {}

/** The parameters of a request. */
export class Query {
  readonly #params: URLSearchParams;

  constructor(params: URLSearchParams) {
    this.#params = params;
  }

  /** As in nats-server, a limit of 0 means the default. The answer states the limit it used. */
  page(): Page {
    const limit = Math.min(this.number("limit") || DEFAULT_LIMIT, MAX_LIMIT);
    return { offset: this.number("offset") ?? 0, limit };
  }

  number(name: string): number | undefined {
    const text = this.#params.get(name);
    if (!text) return undefined;
    if (/^\d{1,15}$/.test(text)) return Number(text);
    throw new BadQuery(`Give a whole number, 0 or more, for ${name}`);
  }

  flag(name: string): boolean {
    return ["1", "true"].includes(this.choice(name, ["0", "1", "false", "true"]));
  }

  /** The first choice is the default. */
  choice<Choice extends string>(name: string, choices: readonly Choice[]): Choice {
    const text = (this.#params.get(name) || choices[0]) as Choice;
    if (choices.includes(text)) return text;
    throw new BadQuery(`Give one of these for ${name}: ${choices.join(", ")}`);
  }
}
