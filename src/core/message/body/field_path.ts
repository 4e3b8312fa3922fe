/** A dotted path into a body. Each dot leads into an object, or is part of a key, as in "PM2.5". */
export class FieldPath {
  /** For each of its parts, the keys that could start there, the shortest first. */
  readonly #keys: string[][];

  /** Without a path it leads to the whole body. */
  constructor(path?: string) {
    const parts = path?.split(".") ?? [];
    this.#keys = parts.map((_, from) =>
      parts.slice(from).map((_, more) => parts.slice(from, from + more + 1).join("."))
    );
  }

  /** What lies at the path. It never sees what an object inherits, or the length of an array. */
  valueIn(value: unknown, from: number = 0): unknown {
    if (from === this.#keys.length) return value;
    if (typeof value !== "object" || value === null) return undefined;
    const keys = this.#keys[from];
    for (let i = 0; i < keys.length; i++) {
      const key = keys[i];
      if (!Object.hasOwn(value, key) || (key === "length" && Array.isArray(value))) continue;
      const found = this.valueIn((value as Record<string, unknown>)[key], from + i + 1);
      if (found !== undefined) return found;
    }
    return undefined;
  }
}
