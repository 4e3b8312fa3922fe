import type { MessageView } from "../../core/message/message_view.ts";
import { nearestSpelling } from "../../core/spelling.ts";
import type { Tally } from "./tally.ts";

/** Long enough for each kind of device to have reported. */
const PATIENCE_MS = 15 * 60_000;
/** The search for a misspelling covers this many messages for each field, and keys of each. */
const MAX_SEARCHES = 100, MAX_KEYS = 256;
/** Shorter names, such as "rpm" and "ppm", are near each other by chance. */
const MIN_MISSPELT_LENGTH = 4;

/** Tells a misspelt field, which no message has, from one that only some devices lack. */
export class UnseenFields {
  readonly #fields: readonly string[];
  readonly #tally: Tally;
  /** For each field, how it has been missed. Undefined once it has been seen, or warned of. */
  readonly #misses: ({ count: number; since: number } | undefined)[];

  constructor(fields: readonly string[], tally: Tally) {
    this.#fields = fields;
    this.#tally = tally;
    this.#misses = fields.map(() => ({ count: 0, since: 0 }));
  }

  see(index: number): void {
    this.#misses[index] = undefined;
  }

  miss(index: number, message: MessageView, body: object): void {
    const misses = this.#misses[index];
    if (!misses) return;
    const field = this.#fields[index], { elapsed } = this.#tally;
    if (misses.count++ === 0) misses.since = elapsed;
    const near = misses.count <= MAX_SEARCHES ? this.#nearestPath(field, body) : undefined;
    if (near === undefined && elapsed - misses.since < PATIENCE_MS) return;
    this.#misses[index] = undefined;
    const cause = near === undefined ? "check its path in fields" : `did you mean "${near}"?`;
    this.#tally.warn("No message has had one of a rollup's fields", message, { field, cause });
  }

  #nearestPath(field: string, body: object): string | undefined {
    // "temp1" and "temp2" are two sensors.
    const letters = (path: string): string => path.replace(/\d/g, "");
    const name = (path: string): string => path.slice(path.lastIndexOf(".") + 1);
    const others = pathsIn(body)
      .filter((path) => !this.#fields.includes(path) && letters(path) !== letters(field));
    const near = nearestSpelling(field, others);
    if (near === undefined || near.toLowerCase() === field.toLowerCase()) return near;
    const isSlip = name(field).length >= MIN_MISSPELT_LENGTH || name(field) === name(near);
    return isSlip ? near : undefined;
  }
}

/** The paths of a body's values, the shallowest first. */
function pathsIn(body: object): string[] {
  const entries = Object.entries(body).slice(0, MAX_KEYS), paths: string[] = [];
  for (const [path, value] of entries) {
    if (typeof value !== "object" || value === null) paths.push(path);
    else {
      const inner = Object.entries(value).slice(0, MAX_KEYS - entries.length);
      for (const [key, item] of inner) entries.push([`${path}.${key}`, item]);
    }
  }
  return paths;
}
