// The reply to a fetch, beside a slow reader of the layout in docs/reference/logs.md.
import { decodePage, encodePage } from "../../../src/protocols/nats/wire/log_page.ts";
import { mutate } from "../mutate.ts";
import { assertSame } from "../same.ts";
import { bytesOf, cursor, need, textOf, unlessRefused } from "./reading.ts";

const KINDS = ["message", "envelope", "damaged"];
const ENTRIES = [
  ["message", "a.b", "NATS/1.0\r\n\r\n", "21.5"],
  ["damaged", "", "", ""],
  ["envelope", "", "", "SKB\x01 and more"],
].map(([kind, subject, headers, payload], i) => ({
  ...{ kind, offset: 2 ** 32 + i, count: 1 + i, time: 1.7e12, subject },
  ...{ headers: bytesOf(headers), payload: bytesOf(payload) },
}));
const SOUND = [0, 1, 3].map((count) =>
  textOf(encodePage({ epoch: "e".repeat(16), next: 4, end: 9, entries: ENTRIES.slice(0, count) }))
);

function readPage(input) {
  const { take, littleEndian, left } = cursor(input), entries = [];
  const uint64 = () => littleEndian(4) + 2 ** 32 * littleEndian(4);
  need(take(4) === "SKF\x01");
  const page = { epoch: take(16), next: uint64(), end: uint64(), entries };
  while (left() > 0) {
    const kind = KINDS[littleEndian(1)], offset = uint64(), count = uint64(), time = uint64();
    const [subject, headers, payload] = [4, 4, 4].map(littleEndian).map(take);
    need(kind);
    entries.push({ kind, offset, count, time, subject, headers, payload });
  }
  return page;
}

export const logPageTarget = {
  generate: (random) => mutate(random, random.pick(SOUND)),
  check(input) {
    // A reply lies in the middle of a larger buffer.
    const bytes = bytesOf(`<${input}>`).subarray(1, -1);
    const page = unlessRefused(() => decodePage(bytes), (error) => error.code === "protocol_error");
    const entries = page?.entries.map((entry) => ({
      ...entry,
      headers: textOf(entry.headers),
      payload: textOf(entry.payload),
    }));
    assertSame(page && { ...page, entries }, unlessRefused(() => readPage(input)));
    return page ? "accepted" : "refused";
  },
};
