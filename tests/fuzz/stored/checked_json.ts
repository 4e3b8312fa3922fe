// Damaged files of JSON under one checksum: a log's small files, and the state of rollups. Each must
// come back exactly or be refused.
import { RelayError } from "../../../src/core/message/errors.ts";
import { encodeJson, Folder } from "../../../src/log/folder.ts";
import { decodeState, encodeState } from "../../../src/services/rollup/state_format.ts";
import { bytesOf, textOf } from "../../core/message/batch/envelopes.ts";
import { assert } from "../../support/assert.ts";
import { mutate } from "../mutate.ts";
import { assertSame } from "../same.ts";

const WORDS = ["\n", " ", "0", "0\n", "[", "\0".repeat(40)];

/** `decode` gives undefined for damage. An input is a value's number as one character, and a file. */
function targetOf(values, encode, decode) {
  const files = values.map(encode);
  return {
    generate(random) {
      const number = random.below(files.length), file = files[number];
      return String.fromCharCode(number) + (random.oneIn(10) ? file : mutate(random, file, WORDS));
    },
    async check(input) {
      const number = input.charCodeAt(0),
        file = input.slice(1),
        value = await decode(bytesOf(file));
      if (value === undefined) assert(file !== files[number], "A sound file was refused");
      else assertSame(value, values[number]);
      return value === undefined ? "refused" : "accepted";
    },
  };
}

export async function readSmallFile(bytes) {
  return (await Folder.prototype.readJson.call({ read: () => bytes }, "state")).value;
}

export const smallFileTarget = targetOf(
  [null, 7, { epoch: "0123456789abcdef", firstOffset: 1 }, [["\nid é", 2, 1000]]],
  (value) => textOf(encodeJson(value)),
  readSmallFile,
);

function readRollups(bytes) {
  try {
    const state = decodeState(bytes);
    return { ...state, rules: state.rules.map((rule) => ({ ...rule, series: [...rule.series] })) };
  } catch (error) {
    if (!(error instanceof RelayError)) throw error;
  }
}

const ruleOf = (...series) => ({ shape: { graceMs: series.length }, partialUntil: 60, series });
const SERIES = [["s.\xc3\xa9\n", 5, 0, 1000, [[0, 60, 1, 0.1, -2, 1e300]]], ["[", 6, 0, 0, []]];

export const rollupStateTarget = targetOf(
  [[], [ruleOf(...SERIES)], [ruleOf(), ruleOf(SERIES[0]), ruleOf(...SERIES), ruleOf()]]
    .map((rules) => ({ now: 1767225721000, aheadMs: 0, rules })),
  (state) => [...encodeState(state)].map(textOf).join(""),
  readRollups,
);
