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

/** There may be 100,000, so they are counted and not sorted, and only those of the page are kept. */
export function sessions({ stats }: Snapshot, query: Query, source: Source): Table {
  const finds = finderOf(query.text("search"));
  const found = (): Iterable<SessionState> =>
    Iterator.from(source.sessions?.() ?? [])
      .filter((each) => finds?.(`${each.clientId} ${stateOf(each)}`) ?? true);
  const { total, firstRanks } = rankByQueue(found());
  const { offset, ...page } = pageOf("MQTT sessions", total, "the longest queue first", query);
  const shown = pick(found(), firstRanks, offset, Math.min(PAGE_ROWS, total - offset));
  return {
    note: stats.mqtt && "",
    ...page,
    words: ["Client id", "State"],
    numbers: ["Filters", "Queued", "Size", "Dropped"],
    rows: shown.map((each) => ({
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

/** For each length of queue, the rank of the first session that has it. The longest has rank 0. */
function rankByQueue(
  all: Iterable<SessionState>,
): { total: number; firstRanks: Map<number, number> } {
  const counts = new Map<number, number>(), firstRanks = new Map<number, number>();
  for (const { queued } of all) counts.set(queued, (counts.get(queued) ?? 0) + 1);
  let total = 0;
  for (const [queued, count] of [...counts].sort(([a], [b]) => b - a)) {
    firstRanks.set(queued, total);
    total += count;
  }
  return { total, firstRanks };
}

/** The `size` sessions from rank `offset` on. Those with queues of one length keep their order. */
function pick(
  all: Iterable<SessionState>,
  firstRanks: ReadonlyMap<number, number>,
  offset: number,
  size: number,
): SessionState[] {
  const picked: SessionState[] = [], nextRanks = new Map(firstRanks);
  let missing = size;
  for (const each of all) {
    const rank = nextRanks.get(each.queued)!;
    nextRanks.set(each.queued, rank + 1);
    if (rank < offset || rank >= offset + size) continue;
    picked[rank - offset] = each;
    if (--missing === 0) break;
  }
  return picked;
}

function stateOf({ offlineMs }: SessionState): string {
  return offlineMs === undefined ? "connected" : "away";
}
