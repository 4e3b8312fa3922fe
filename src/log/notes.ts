import { RelayError } from "../core/message/errors.ts";
import { encodeJson, type Folder } from "./folder.ts";
import { Serial } from "./serial.ts";

/** A log's small JSON values, saved and loaded one at a time. */
export class Notes {
  readonly #folder: Folder;
  readonly #turns = new Serial();

  constructor(folder: Folder) {
    this.#folder = folder;
  }

  save(file: string, value: unknown): Promise<void> {
    const bytes = encodeJson(value);
    return this.#turns.run(() => this.#folder.replace(file, bytes));
  }

  /** Undefined if there is none. Rejects if it is damaged. */
  async load(file: string): Promise<unknown> {
    const note = await this.#turns.run(() => this.#folder.readJson(file));
    if (note && note.value === undefined) throw new Error(`the file ${file} is damaged`);
    return note?.value;
  }

  idle(): Promise<void> {
    return this.#turns.idle();
  }
}

export function noteFile(name: string): string {
  if (/^[a-z-]+$/.test(name)) return `${name}.note`;
  throw new RelayError("invalid_options", "Name a note with small letters and hyphens only");
}
