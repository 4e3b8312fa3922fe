import type { Page } from "./clients.ts";

const DEFAULT_LIMIT = 1024, MAX_LIMIT = 4096;
const NO = ["0", "f", "false"], YES = ["1", "t", "true"];

/** The asker's mistake. The message says what to send instead. */
export class BadQuery extends Error {}

/** The parameters of a request, in every spelling that nats-server takes. */
export class Query {
  readonly #params: URLSearchParams;

  constructor(params: URLSearchParams) {
    this.#params = params;
  }

  /** A limit of 0 or less means the default. The answer states the limit it used. */
  page(): Page {
    const limit = Math.min(Math.max(this.#integer("limit"), 0) || DEFAULT_LIMIT, MAX_LIMIT);
    return { offset: Math.max(this.#integer("offset"), 0), limit };
  }

  /** An id of 0 stands for none. */
  id(name: string): number | undefined {
    const id = this.#integer(name);
    if (id < 0) throw new BadQuery(`Give a whole number, 0 or more, for ${name}`);
    return id || undefined;
  }

  text(name: string): string | undefined {
    return this.#params.get(name) || undefined;
  }

  /** Every value of a parameter that is repeated. */
  texts(name: string): string[] {
    return this.#params.getAll(name);
  }

  flag(name: string): boolean {
    return YES.includes(this.choice(name, [...NO, ...YES]));
  }

  /** A flag that may also be `detail`. */
  detail(name: string): boolean | "detail" {
    const choice = this.choice(name, [...NO, ...YES, "detail"]);
    return choice === "detail" ? choice : YES.includes(choice);
  }

  /** The first choice is the default. */
  choice<Choice extends string>(name: string, choices: readonly Choice[]): Choice {
    const text = (this.text(name)?.toLowerCase() ?? choices[0]) as Choice;
    if (choices.includes(text)) return text;
    throw new BadQuery(`Give one of these for ${name}: ${choices.join(", ")}`);
  }

  #integer(name: string): number {
    const text = this.text(name) ?? "0";
    if (/^[+-]?\d+$/.test(text)) return Math.min(Number(text), Number.MAX_SAFE_INTEGER);
    throw new BadQuery(`Give a whole number for ${name}`);
  }
}
