import { RelayError } from "../../../src/core/message/errors.ts";
import { decodeHeaders, encodeHeaders } from "../../../src/core/message/headers.ts";
import { fromWire, printable, toWire } from "../../../src/core/message/text.ts";
import { assertEquals, assertThrows } from "../../support/assert.ts";

Deno.test("Headers keep their case, order and repeats", () => {
  const headers = decodeHeaders(encodeHeaders({ Aa: ["1", "x: é"], aa: "" }));
  assertEquals([...headers], [["Aa", "1"], ["Aa", "x: é"], ["aa", ""]]);
  assertEquals([headers.get("Aa"), headers.getAll("Aa").length], ["1", 2]);
  assertEquals([headers.get("AA"), headers.status], [undefined, 0]);
});

Deno.test("A header that could end early or add another is refused", () => {
  for (const bad of [{ "": "x" }, { "a b": "x" }, { "a:": "x" }, { a: "x\r\nb: y" }, { a: 1 }]) {
    assertEquals(assertThrows(() => encodeHeaders(bad), RelayError).code, "invalid_header");
  }
});

Deno.test("A received block gives its status, and its odd lines are passed over", () => {
  const headers = decodeHeaders(new TextEncoder().encode("NATS/1.0 503\r\nodd\r\n:x\r\nA:b\r\n"));
  assertEquals([headers.status, [...headers]], [503, [["A", "b"]]]);
});

Deno.test("Wire text has a character for each byte, and printable text has no controls", () => {
  assertEquals([toWire("é"), fromWire("\xc3\xa9")], ["\xc3\xa9", "é"]);
  assertEquals(printable("é\r\n\x1b\x9b\u202e"), "é\\r\\n\\u001b\\u009b\\u202e");
});
