import type { StreamStats } from "../jetstream/stats.ts";
import { bytes, count } from "./format.ts";
import type { Snapshot } from "./monitor.ts";
import type { Query } from "./query.ts";
import { paged, STATE_LEVELS, type Table } from "./table.ts";

/** The clients keep a bucket in a stream that is named so. */
const BUCKET = /^(KV|OBJ)_(.+)/;

function largestFirst({ stats }: Snapshot): [string, StreamStats][] {
  return Object.entries(stats.jetstream?.streams ?? {}).sort(([, a], [, b]) => b.bytes - a.bytes);
}

function rowOf(words: string[], stream: StreamStats): Table["rows"][number] {
  const { diskError, storage, messages, lastSequence, consumers } = stream;
  const numbers = [count(lastSequence), count(Object.keys(consumers).length)];
  const cells = [...words, storage, count(messages), bytes(stream.bytes), ...numbers];
  return { level: diskError ? "error" : "ok", cells };
}

export function streams(snapshot: Snapshot, query: Query): Table {
  const table = {
    title: "Streams",
    words: ["Stream", "Storage"],
    numbers: ["Messages", "Size", "Last sequence", "Consumers"],
    rows: largestFirst(snapshot).filter(([name]) => !BUCKET.test(name))
      .map(([name, stream]) => rowOf([name], stream)),
  };
  return paged(table, "the largest first", query);
}

export function buckets(snapshot: Snapshot, query: Query): Table {
  const table = {
    title: "Buckets",
    words: ["Bucket", "Holds", "Storage"],
    numbers: ["Entries", "Size", "Revision", "Watchers"],
    rows: largestFirst(snapshot).flatMap(([name, stream]) => {
      const [, kind, bucket] = BUCKET.exec(name) ?? [];
      return kind ? [rowOf([bucket, kind === "KV" ? "keys" : "objects"], stream)] : [];
    }),
  };
  return paged(table, "the largest first", query);
}

export function consumers(snapshot: Snapshot, query: Query): Table {
  const all = largestFirst(snapshot).flatMap(([stream, { consumers }]) =>
    Object.entries(consumers).map(([name, each]) => ({ stream, name, ...each }))
  );
  const table = {
    title: "Consumers",
    words: ["Stream", "Consumer"],
    numbers: ["Lag", "Unacknowledged", "Redelivered", "Missed"],
    rows: all.sort((a, b) => b.lag - a.lag).map((each) => {
      const { stream, name, lag, unacknowledged, redelivered, missed } = each;
      return { cells: [stream, name, ...[lag, unacknowledged, redelivered, missed].map(count)] };
    }),
  };
  return paged(table, "the most lag first", query);
}

export function mirrors({ stats }: Snapshot, query: Query): Table {
  const table = {
    title: "Mirrors",
    words: ["Stream", "State"],
    numbers: ["Lag", "Last sequence", "Copied", "Missed"],
    rows: Object.entries(stats.mirrors ?? {}).map(([name, mirror]) => {
      const { state, lag, lastSequence, copied, missed } = mirror;
      const cells = [name, state, ...[lag, lastSequence, copied, missed].map(count)];
      return { level: STATE_LEVELS[state], cells };
    }),
  };
  return paged(table, "as they were made", query);
}
