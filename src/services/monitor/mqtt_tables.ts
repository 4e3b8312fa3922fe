import { bytes, count, span } from "./format.ts";
import type { Snapshot } from "./monitor.ts";
import type { Query } from "./query.ts";
import type { SessionState, Source } from "./source.ts";
import { finderOf, PAGE_ROWS, pageOf, shorten, type Table } from "./table.ts";

export function mqtt({ stats }: Snapshot): Table {
  return {
    title: "MQTT",
    words: ["State"],
    numbers: ["Connected", "Sessions", "Away", "Queued", "Retained"],
    rows: (stats.mqtt ? [stats.mqtt] : []).map((all) => ({
      level: all.diskError ? "error" : "ok",
      cells: [
        all.diskError ? "Disk error" : "ok",
        ...[all.connections, all.sessions, all.offlineSessions, all.queued, all.retained].map(
          count,
        ),
      ],
    })),
  };
}

/** There may be 100,000, so only those of the page are worded. */
export function sessions({ stats }: Snapshot, query: Query, source: Source): Table {
  const finds = finderOf(query.text("search"));
  const found = Iterator.from(source.sessions?.() ?? [])
    .filter((each) => finds?.(`${each.clientId} ${stateOf(each)}`) ?? true).toArray()
    .sort((a, b) => b.queued - a.queued);
  const { offset, ...page } = pageOf(
    "MQTT sessions",
    found.length,
    "the longest queue first",
    query,
  );
  return {
    note: stats.mqtt && "",
    ...page,
    words: ["Client id", "State"],
    numbers: ["Filters", "Queued", "Size", "Dropped"],
    rows: found.slice(offset, offset + PAGE_ROWS).map((each) => ({
      level: each.dropped > 0 ? "warning" : "ok",
      cells: [
        shorten(each.clientId),
        stateOf(each) + (each.offlineMs === undefined ? "" : ` for ${span(each.offlineMs)}`),
        count(each.subscriptions),
        count(each.queued),
        bytes(each.queuedBytes),
        count(each.dropped),
      ],
    })),
  };
}

function stateOf({ offlineMs }: SessionState): string {
  return offlineMs === undefined ? "connected" : "away";
}
