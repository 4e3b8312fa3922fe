// Inputs that once showed a fault.
import { composeMessage } from "../../../src/core/message/message_view.ts";
import { toWire } from "../../../src/core/message/text.ts";
import { certificateNames } from "../../../src/io/transport/certificate_names.ts";
import {
  headerIn,
  headersOf,
  readDuration,
  rewritten,
} from "../../../src/services/jetstream/headers.ts";
import { compileTransform } from "../../../src/services/jetstream/transform.ts";
import { pack } from "../../core/message/batch/envelopes.ts";
import { startSite } from "../../services/jetstream/harness.ts";
import { assertEquals, assertMatch } from "../../support/assert.ts";
import { certificate, der } from "./certificate.ts";
import { bytesOf } from "./reading.ts";
import { pullTarget } from "./requests.ts";

Deno.test("A header keeps a last byte that is a blank only in Latin-1", () => {
  const block = toWire("NATS/1.0\r\nA: città\r\n\r\n");
  assertEquals(headerIn(block, "A"), toWire("città"));
  const message = composeMessage("a", "", { headers: bytesOf(block) });
  const copy = rewritten(message, { adding: { B: 1 } });
  assertEquals(headersOf(copy), toWire("NATS/1.0\r\nA: città\r\nB: 1\r\n\r\n"));
});

Deno.test("A transform splits at the whole of a letter such as à", () => {
  assertEquals(compileTransform("*", "{{split(1, à )}}")(toWire("xàyéz")), toWire("x.yéz"));
});

Deno.test("A transform gives no empty subject, which would spoil a stored batch", () => {
  assertEquals(compileTransform("in.*", "{{split(1,-)}}")("in.-"), undefined);
});

Deno.test("A batch whose transformed subject has a wildcard is refused, or taken one by one", async () => {
  await using site = await startSite();
  const subject_transform = { src: "in.*", dest: "o.{{split(1,-)}}" };
  await site.jsm.streams.add({ name: "S", subjects: ["in.*"], subject_transform });
  const batch = pack([{ subject: "in.ok", payload: "1" }, { subject: "in.a-*", payload: "2" }]);
  assertMatch((await site.nc.request("$SKERRY.BATCH", batch)).string(), /"error".*has a wildcard/);
  site.nc.publish("$SKERRY.BATCH", batch);
  await site.js.publish("in.last", "3");
  assertEquals(await site.contents("S"), [[1, "o.ok", "1"], [2, "o.a.*", "2"], [3, "o.last", "3"]]);
});

// A pattern that backtracks over the digits would not end in any test's time.
Deno.test("A long run of digits is no duration", () => {
  assertEquals(readDuration("1".repeat(1_000_000)), NaN);
});

Deno.test("A pull for a huge bare number is told a count that clients can read", () => {
  for (const digits of [20, 400]) assertEquals(pullTarget.check("2".repeat(digits)), "accepted");
});

const namesIn = (...parts) => certificateNames(bytesOf(certificate(...parts)));

Deno.test("A certificate's name keeps its byte order mark, and so is not another name", () => {
  assertEquals(namesIn(der(12, toWire("\ufeffadmin")), ""), ["\ufeffadmin"]);
  assertEquals(namesIn(der(0x1e, "\xfe\xff\0a"), ""), ["\ufeffa"]);
});

Deno.test("No name is taken from inside an element that has no length, or does not fit", () => {
  const otherName = `\xa0\x80${der(6, "\x2a")}\xa0\x80${der(0x82, "admin")}\0\0\0\0`;
  for (const alternative of [otherName, "\x82\x09admin", `\x9f\x02\x02xx${der(0x82, "admin")}`]) {
    assertEquals(namesIn(der(12, "edge"), alternative), ["edge"]);
  }
});

Deno.test("A broken certificate has no names, since nothing would catch an error", () => {
  for (const text of ["", "\x30\0", "\x30\x02\x30\x80"]) {
    assertEquals(certificateNames(bytesOf(text)), []);
  }
});
