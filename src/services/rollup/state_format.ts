// The saved state, which docs/internals/rollup-state.md describes: a line of JSON for the header,
// for each rule and for each of its series, then one for a checksum of all before it. JSON keeps
// doubles exactly.
import { zlib } from "../../core/message/batch/format.ts";
import { RelayError } from "../../core/message/errors.ts";
import { utf8Decoder, utf8Encoder, type WireText } from "../../core/message/text.ts";
import { refuseIfNewer } from "../../io/storage/versions.ts";
import type { Shape } from "./rule.ts";

const FORMAT = "skerry-rollups", VERSION = 1;
const CHUNK_LENGTH = 32 << 10;
const LINE_FEED = 10;

export type SavedSeries = [
  subject: WireText,
  latest: number,
  closedUntil: number,
  silentMs: number,
  windows: number[][],
];

export interface SavedRule {
  readonly shape: Shape;
  readonly partialUntil: number;
  readonly series: Iterable<SavedSeries>;
}

export interface SavedState {
  readonly now: number;
  readonly aheadMs: number;
  readonly rules: readonly SavedRule[];
}

/** Gives the file in chunks, each quick to make. */
export function* encodeState(state: SavedState): Generator<Uint8Array> {
  let text = "", crc32 = 0;
  const takeChunk = (): Uint8Array => {
    const bytes = utf8Encoder.encode(text);
    text = "";
    crc32 = zlib().crc32(bytes, crc32);
    return bytes;
  };
  for (const record of records(state)) {
    if (text.length >= CHUNK_LENGTH) yield takeChunk();
    text += `${JSON.stringify(record)}\n`;
  }
  yield takeChunk();
  yield utf8Encoder.encode(trailer(crc32));
}

/** Needs no checksum, since a later format may keep that elsewhere. */
export function refuseNewerHead(path: string, head: Uint8Array): void {
  const [, version] = new RegExp(`^{"format":"${FORMAT}","version":(\\d+)[,}]`)
    .exec(utf8Decoder.decode(head)) ?? [];
  refuseIfNewer(path, Number(version), VERSION);
}

/** Throws unless the file is whole and of this version. Series are parsed as they are used. */
export function decodeState(file: Uint8Array): SavedState {
  const body = file.subarray(0, file.lastIndexOf(LINE_FEED, -2) + 1);
  if (utf8Decoder.decode(file.subarray(body.length)) !== trailer(zlib().crc32(body))) {
    throw new RelayError("storage_failed", "it is cut short, or its checksum is wrong");
  }
  const lineEnd = (start: number): number => body.indexOf(LINE_FEED, start) + 1;
  const parse = (start: number) =>
    JSON.parse(utf8Decoder.decode(body.subarray(start, lineEnd(start))));
  const isSeries = (start: number): boolean => body[start] === "[".charCodeAt(0);
  function* seriesFrom(start: number): Generator<SavedSeries> {
    for (let at = start; isSeries(at); at = lineEnd(at)) yield parse(at);
  }

  const { format, version, now, aheadMs } = parse(0);
  if (format !== FORMAT || version !== VERSION) {
    throw new RelayError("storage_failed", `this release reads only ${FORMAT} version ${VERSION}`);
  }
  const rules: SavedRule[] = [];
  for (let at = lineEnd(0); at < body.length; at = lineEnd(at)) {
    if (!isSeries(at)) rules.push({ ...parse(at), series: seriesFrom(lineEnd(at)) });
  }
  return { now, aheadMs, rules };
}

function* records({ now, aheadMs, rules }: SavedState): Generator<unknown> {
  yield { format: FORMAT, version: VERSION, now, aheadMs };
  for (const { shape, partialUntil, series } of rules) {
    yield { shape, partialUntil };
    yield* series;
  }
}

function trailer(crc32: number): string {
  return `${JSON.stringify({ crc32 })}\n`;
}
