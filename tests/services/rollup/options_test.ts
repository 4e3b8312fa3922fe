import { RelayError } from "../../../src/core/message/errors.ts";
import { checkOptions } from "../../../src/relay/options/options.ts";
import { assertMatch, assertThrows } from "../../support/assert.ts";

const RULE = { subjects: ["s.>"], windows: ["10m"] };

Deno.test("A wrong rollup is refused with its place and the reason", () => {
  const cases = [
    [{ windows: ["10m", "25m"] }, /rollups\.0\.windows: .*25m must be .* 10m and a multiple/],
    [{ windows: ["2h", "10m"] }, /10m must be longer than 2h/],
    [{ windows: ["60s", "1m"] }, /1m must be longer than 60s/],
    [{ windows: [] }, /at least one window/],
    [{ windows: ["10m", "soon"] }, /windows\.1: .*duration/],
    [{ windows: ["0s"] }, /at least 10 ms/],
    [{ windows: ["1.5h"] }, /no dot or blank/],
    [{ windows: ["10 m"] }, /no dot or blank/],
    [{ windows: [null, "1m"] }, /windows\.0: give a duration/],
    [{ windows: "10m" }, /give a list/],
    [{ subjects: [] }, /at least one subject/],
    [{ subjects: ["rollup.>"] }, /never feed/],
    [{ fields: [] }, /at least one field/],
    [{ fields: ["a", "a"] }, /once/],
    [{ fields: ["a..b"] }, /give a path/],
    [{ fields: ["a\r\nPUB x"] }, /no blank or wildcard/],
    [{ fields: ["a.*"] }, /no blank or wildcard/],
    [{ fields: ["a", "b"], maxSeries: 1 }, /number of fields/],
    [{ timeField: "ts" }, /set fields/],
    [{ fields: ["v"], timeField: "ts", timeZone: "Oslo" }, /timeZone: give an IANA name/],
    [{ timeZone: "Europe/Oslo" }, /timeZone needs timeField/],
    [{ grace: "1d" }, /at most 60 times/],
    [{ decode: "json" }, /give a function/],
    [{ timefield: "ts" }, /Did you mean "timeField"/],
  ];
  for (const [change, reason] of cases) {
    const check = () => checkOptions({ rollups: [{ ...RULE, ...change }] });
    assertMatch(assertThrows(check, RelayError).message, reason);
  }
});
