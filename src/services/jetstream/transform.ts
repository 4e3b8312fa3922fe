// Subject transforms, such as "orders.*.*" to "orders.{{partition(4,1)}}.$2".
import { hasWildcard, isValidFilter, matches } from "../../core/message/subject.ts";
import { toWire, trimWire, type WireText } from "../../core/message/text.ts";

/** Gives nothing for a subject that its source does not match, or of which nothing is left. */
export type Transform = (subject: WireText) => WireText | undefined;

/** Makes one part of the result, from what the source's stars matched. */
type Part = (stars: string[]) => string;

const FUNCTION = /^\{\{\s*(\w+)\s*\((.*)\)\s*\}\}$/s;

/** The functions of one token and a count of bytes. A count that does not fit changes nothing. */
const CUTS: Record<string, (token: string, count: number) => string[]> = {
  splitfromleft: (token, count) => [token.slice(0, count), token.slice(count)],
  splitfromright: (token, count) => [token.slice(0, -count), token.slice(-count)],
  slicefromleft: (token, count) => slices(token, count, count),
  slicefromright: (token, count) => slices(token, token.length % count || count, count),
  left: (token, count) => [token.slice(0, count)],
  right: (token, count) => [token.slice(-count)],
};

/** Throws an error that says what is wrong with the destination. With none, subjects stay as they are. */
export function compileTransform(source: string = ">", destination: string = ""): Transform {
  const filter = toWire(source), from = filter.split("."), to = toWire(destination).split(".");
  if (!destination) return (subject) => matches(filter, subject) ? subject : undefined;
  const isOpen = from.at(-1) === ">";
  const plain = to.map((token) => FUNCTION.test(token) ? "x" : token).join(".");
  if (!isValidFilter(filter) || !isValidFilter(plain) || isOpen !== (to.at(-1) === ">")) {
    throw new Error("invalid subject");
  }
  if (isOpen) to.pop();
  if (hasWildcard(to.join("."))) throw new Error("invalid subject");
  const places = from.flatMap((token, place) => token === "*" ? [place] : []);
  const parts = to.map((token) => compilePart(token, places.length));
  return (subject) => {
    if (!matches(filter, subject)) return undefined;
    const tokens = subject.split("."), stars = places.map((place) => tokens[place]);
    const tail = isOpen ? tokens.slice(from.length - 1) : [];
    const result = [...parts.map((part) => part(stars)), ...tail].filter(Boolean).join(".");
    return result as WireText || undefined;
  };
}

function compilePart(token: string, starCount: number): Part {
  const call = FUNCTION.exec(token.replace(/^\$(\d+)$/, "{{wildcard($1)}}"));
  const wrong = (why: string): Error =>
    new Error(`invalid mapping destination: ${why} in ${token}`);
  if (!call && /^\{\{.+\}\}$/s.test(token)) throw wrong("unknown function");
  if (!call) return () => token;
  const name = call[1].toLowerCase();
  const given = call[2].split(",").map(trimWire);
  const number = (text: string | undefined): number => {
    if (/^\d{1,9}$/.test(text ?? "")) return Number(text);
    throw wrong("function argument is invalid or in the wrong format");
  };
  const star = (text: string): number => {
    if (number(text) >= 1 && number(text) <= starCount) return number(text) - 1;
    throw wrong("wildcard index out of range");
  };
  if (
    name !== "partition" && name !== "wildcard" && name !== "split" && !Object.hasOwn(CUTS, name)
  ) {
    throw wrong("unknown function");
  }
  const wanted = name === "wildcard" ? 1 : 2;
  if (given.length < wanted) throw wrong("not enough arguments passed to the function");
  if (name === "partition") {
    const count = Math.max(number(given[0]), 1), keys = given.slice(1).map(star);
    return (stars) => String(fnv1a(keys.map((key) => stars[key]).join("")) % count);
  }
  if (given.length > wanted) throw wrong("too many arguments passed to the function");
  const place = star(given[0]);
  if (name === "wildcard") return (stars) => stars[place];
  if (name === "split") return (stars) => stars[place].split(given[1]).filter(Boolean).join(".");
  const count = number(given[1]);
  return ({ [place]: text }) =>
    count > 0 && count < text.length ? CUTS[name](text, count).join(".") : text;
}

function slices(token: string, first: number, size: number): string[] {
  const parts = [token.slice(0, first)];
  for (let at = first; at < token.length; at += size) parts.push(token.slice(at, at + size));
  return parts;
}

/** nats-server's hash, so that a subject falls into the same partition there and here. */
function fnv1a(key: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
  return hash >>> 0;
}
