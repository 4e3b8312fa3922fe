import { RelayError } from "../../../../src/core/message/errors.ts";
import {
  damagedEntry,
  decodePage,
  encodePage,
  envelopeEntry,
} from "../../../../src/protocols/nats/wire/log_page.ts";
import { pack } from "../../../services/logs/helpers.ts";
import { assertEquals, assertThrows } from "../../../support/assert.ts";

const GOLDEN = new URL("../../../golden/fetch_reply_v1.bin", import.meta.url);
const encode = (text) => new TextEncoder().encode(text);
const time = 1_772_352_000_000, offset = 2 ** 32 + 1;

const PAGE = {
  epoch: "0123456789abcdef",
  next: offset + 6,
  end: offset + 9,
  entries: [
    {
      kind: "message",
      offset,
      count: 1,
      time,
      subject: "sensor.a",
      headers: encode("NATS/1.0\r\nUnit: K\r\n\r\n"),
      payload: encode("294.6"),
    },
    damagedEntry(offset + 1, 3),
    envelopeEntry({ offset: offset + 4, count: 2, time, payload: pack([["a", "1"], ["b", "2"]]) }),
  ],
};

Deno.test("A fetch reply is written and read as its golden file has it", async () => {
  const golden = await Deno.readFile(GOLDEN);
  assertEquals(encodePage(PAGE), golden);
  assertEquals(decodePage(golden), PAGE);
});

Deno.test("A fetch reply that is cut within an entry, or is of a newer version, is refused", () => {
  const bytes = encodePage(PAGE);
  const boundaries = [0, 1, 2].map((count) =>
    encodePage({ ...PAGE, entries: PAGE.entries.slice(0, count) }).length
  );
  for (let cut = 0; cut < bytes.length; cut++) {
    if (!boundaries.includes(cut)) assertThrows(() => decodePage(bytes.slice(0, cut)), RelayError);
  }
  assertThrows(() => decodePage(bytes.with(3, 2)), RelayError, "upgrade");
});
