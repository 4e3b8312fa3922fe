// Subject transforms, beside a slow interpreter of nats-server's mapping functions.
import { isValidFilter } from "../../../src/core/message/subject.ts";
import { fromWire, toWire } from "../../../src/core/message/text.ts";
import { compileTransform } from "../../../src/services/jetstream/transform.ts";
import { mutate } from "../mutate.ts";
import { assertSame } from "../same.ts";
import { isDigits, need, unlessRefused } from "./reading.ts";

const STARS = [toWire("ab-càd-e"), "12345"], TAIL = ["x", "y"];
const SUBJECT = ["in", ...STARS, ...TAIL].join(".");
const TOKENS = [
  "out",
  "$2",
  "{{wildcard(1)}}",
  "{{ Partition(10, 1, 2) }}",
  "{{split(1,-)}}",
  ...["splitFrom", "sliceFrom", ""].flatMap((kind) => [
    `{{${kind}Left(1,3)}}`,
    `{{${kind}Right(2,2)}}`,
  ]),
];
const WORDS = [".", ",", " ", "0", "1", "2", "$", "(", ")", "{{", "}}", "*", ">", toWire("à")];

/** Wire text has bytes that `trim` would take for blanks. */
const trimmed = (text) => text.match(/[^ \t-\r](.*[^ \t-\r])?/s)?.[0] ?? "";
const reversed = (text) => [...text].reverse().join("");

function numberOf(text) {
  need(isDigits(text) && text.length <= 9);
  return Number(text);
}

function starOf(text) {
  need(STARS[numberOf(text) - 1]);
  return STARS[text - 1];
}

function partition([count, ...keys]) {
  need(keys.length > 0);
  let hash = 2166136261n;
  for (const char of keys.map(starOf).join("")) {
    hash = (hash ^ BigInt(char.charCodeAt(0))) * 16777619n % 2n ** 32n;
  }
  return String(hash % BigInt(numberOf(count) || 1));
}

function cut(name, text, count) {
  if (name.endsWith("right")) {
    return reversed(cut(name.replace("right", "left"), reversed(text), count));
  }
  need(["left", "splitfromleft", "slicefromleft"].includes(name));
  if (count === 0 || count >= text.length) return text;
  const head = text.slice(0, count), rest = text.slice(count);
  return name === "left" ? head : `${head}.${name[1] === "p" ? rest : cut(name, rest, count)}`;
}

function interpret(token) {
  if (token[0] === "$" && isDigits(token.slice(1))) return starOf(token.slice(1));
  if (token.length <= 4 || !token.startsWith("{{") || !token.endsWith("}}")) {
    need(isValidFilter(token) && token !== "*" && token !== ">");
    return token;
  }
  const call = trimmed(token.slice(2, -2)), open = call.indexOf("(");
  need(open > 0 && call.endsWith(")"));
  const name = trimmed(call.slice(0, open)).toLowerCase();
  const given = call.slice(open + 1, -1).split(",").map(trimmed);
  if (name === "partition") return partition(given);
  need(given.length === (name === "wildcard" ? 1 : 2));
  const star = starOf(given[0]);
  if (name === "wildcard") return star;
  if (name === "split") return star.split(given[1]).filter(Boolean).join(".");
  return cut(name, star, numberOf(given[1]));
}

function expected(destination) {
  const tokens = toWire(destination).split(".");
  need(tokens.pop() === ">");
  return [...tokens.map(interpret), ...TAIL].filter(Boolean).join(".");
}

const isRefusal = ({ message }) => /^invalid (subject$|mapping destination: )/.test(message);

export const transformTarget = {
  generate: (random) =>
    `${random.pick(TOKENS)}.${mutate(random, random.pick(TOKENS), WORDS)}` +
    (random.oneIn(20) ? mutate(random, ".>", WORDS) : ".>"),
  check(input) {
    const destination = fromWire(input);
    const transform = unlessRefused(() => compileTransform("in.*.*.>", destination), isRefusal);
    assertSame(transform?.(SUBJECT), unlessRefused(() => expected(destination)));
    return transform ? "accepted" : "refused";
  },
};
