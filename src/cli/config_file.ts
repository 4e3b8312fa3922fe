import {
  findNodeAtLocation,
  type Node,
  type ParseError,
  parseTree,
  printParseErrorCode,
} from "jsonc-parser";
import { describe, RelayError } from "../core/message/errors.ts";
import { OptionError } from "../relay/options/options.ts";

type Path = (string | number)[];

const MAX_FILE_BYTES = 16 << 20, MAX_DEPTH = 16;
/** `${NAME}`, a broken one, or `$${`, which stands for a plain `${`. */
const REFERENCE = /\$\$\{|\$\{(?:([A-Za-z_]\w*)\})?/g;

/** By the parser's name for each mistake. None quotes the file, which holds secrets. */
const SYNTAX_REMEDIES: Partial<Record<ReturnType<typeof printParseErrorCode>, string>> = {
  InvalidSymbol:
    'put keys, text and "${NAME}" in straight double quotes, and start a comment with //',
  InvalidNumberFormat: 'write a plain number, or put it in double quotes with its unit: "10m"',
  PropertyNameExpected: "give a key in double quotes, or remove the extra comma",
  ValueExpected: "a value is missing. Give one, or remove the extra comma",
  ColonExpected: "put a colon between the key and its value",
  CommaExpected: "put a comma before this, or put the whole value in double quotes",
  CloseBraceExpected: "a closing } is missing",
  CloseBracketExpected: "a closing ] is missing",
  EndOfFileExpected: "put all options inside one pair of { }",
  UnexpectedEndOfComment: "close the comment with */",
  UnexpectedEndOfString: "close the text with a double quote on the same line",
  InvalidUnicode: "write a backslash as \\\\",
  InvalidEscapeCharacter: "write a backslash as \\\\",
  InvalidCharacter: "write a tab inside text as \\t",
};

/** A file of options in JSON with comments. It knows the line that each came from. */
export class ConfigFile {
  /** Not yet checked, and with each `${NAME}` filled in. */
  readonly options: Record<string, unknown>;
  readonly #name: string;
  readonly #text: string;
  readonly #root: Node;

  static async read(name: string): Promise<ConfigFile> {
    try {
      return new ConfigFile(name, await readText(name));
    } catch (error) {
      if (error instanceof RelayError) throw error;
      throw new RelayError("invalid_options", `${name}: it cannot be read: ${describe(error)}`);
    }
  }

  constructor(name: string, text: string) {
    this.#name = name;
    this.#text = text;
    const errors: ParseError[] = [];
    const root = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
    if (errors.length > 0) {
      const remedy = name.endsWith(".conf")
        ? "Skerry does not read nats-server's format. Write its options as JSON"
        : SYNTAX_REMEDIES[printParseErrorCode(errors[0].error)];
      throw this.#errorAt(errors[0].offset, `Not valid JSON: ${remedy ?? "check the punctuation"}`);
    }
    // An empty file may be half written, and taking it as "no options" would turn auth off.
    if (root?.type !== "object") {
      throw this.#errorAt(root?.offset ?? 0, 'Give the options as an object: { "port": 4222 }');
    }
    this.#root = root;
    const { $schema: _forEditors, ...options } = this.#valueOf(root, []) as Record<string, unknown>;
    this.options = options;
  }

  /** Adds the file and line. For an option that is missing, that is the line of its section. */
  locate({ path, message }: OptionError): RelayError {
    for (let length = path.length; length > 0; length--) {
      const node = findNodeAtLocation(this.#root, path.slice(0, length));
      if (!node) continue;
      const isReference = node.type === "string" && /^\$\{\w+\}$/.test(node.value);
      const note = isReference ? `. Its value is the text of ${node.value}` : "";
      const { offset } = node.parent?.type === "property" ? node.parent : node;
      return this.#errorAt(offset, message + note);
    }
    return this.#errorAt(this.#root.offset, message);
  }

  #valueOf(node: Node, path: Path): unknown {
    if (path.length > MAX_DEPTH) throw this.#refuse(node, path, "no option is nested this deep");
    if (node.type === "string") return this.#fillIn(node, path);
    if (node.type === "array") {
      return node.children!.map((item, index) => this.#valueOf(item, [...path, index]));
    }
    if (node.type !== "object") return node.value;
    const entries = new Map<string, unknown>();
    for (const property of node.children!) {
      const [{ value: key }, value] = property.children!, inner = [...path, key];
      if (entries.has(key)) throw this.#refuse(property, inner, "it is given twice. Keep one");
      entries.set(key, this.#valueOf(value, inner));
    }
    return Object.fromEntries(entries);
  }

  /** Done after parsing, so that no character of a secret can change the file's structure. */
  #fillIn(node: Node, path: Path): string {
    const refuse = (remedy: string): RelayError => this.#refuse(node, path, remedy);
    if (node.value.includes("\ufffd")) {
      throw refuse("it is not valid UTF-8. Save the file as UTF-8");
    }
    return (node.value as string).replace(REFERENCE, (match, name?: string) => {
      if (match === "$${") return "${";
      if (!name) throw refuse("write ${NAME} for an environment variable, or $${ for a plain ${");
      let value: string | undefined;
      try {
        value = Deno.env.get(name);
      } catch {
        throw refuse(`Deno may not read ${name}. Start Deno with --allow-env=${name}`);
      }
      if (!value) throw refuse(`set the environment variable ${name}, which is missing or empty`);
      return value;
    });
  }

  #refuse(node: Node, path: Path, remedy: string): RelayError {
    return this.#errorAt(node.offset, new OptionError(path, remedy).message);
  }

  #errorAt(offset: number, message: string): RelayError {
    const lines = this.#text.slice(0, offset).split(/\r\n?|\n/);
    const place = `${this.#name}:${lines.length}:${lines.at(-1)!.length + 1}`;
    return new RelayError("invalid_options", `${place}: ${message}`);
  }
}

async function readText(name: string): Promise<string> {
  const chunks: Uint8Array<ArrayBuffer>[] = [];
  let length = 0;
  for await (const chunk of (await Deno.open(name)).readable) {
    if ((length += chunk.length) > MAX_FILE_BYTES) throw new Error("it is larger than 16 MiB");
    chunks.push(chunk);
  }
  // This drops a byte-order mark.
  const text = await new Blob(chunks).text();
  if (text.includes("\0")) throw new Error("it is not UTF-8 text. Save it as UTF-8");
  return text;
}
