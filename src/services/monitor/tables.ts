// Which tables each view of the dashboard has, and those of its first view.
import { connections, cutOffs } from "./client_tables.ts";
import { bytes, count, span } from "./format.ts";
import { dropLevel } from "./health.ts";
import type { Snapshot } from "./monitor.ts";
import { mqtt, sessions } from "./mqtt_tables.ts";
import type { Query } from "./query.ts";
import type { Source } from "./source.ts";
import { buckets, consumers, mirrors, streams } from "./stream_tables.ts";
import { STATE_LEVELS, type Table } from "./table.ts";

type Builder = (snapshot: Snapshot, query: Query, source: Source) => Table;

const VIEWS: Record<string, Builder[]> = {
  // For `skerry status`, which names no view.
  all: [
    connections,
    cutOffs,
    uplink,
    forward,
    mirrors,
    logs,
    streams,
    buckets,
    consumers,
    mqtt,
    sessions,
  ],
  overview: [uplink, forward, logs, mqtt],
  sessions: [mqtt, sessions],
  clients: [connections, cutOffs],
  streams: [streams, buckets, consumers, mirrors],
  none: [],
};

/** An empty table is left out, unless it has a note that says why. */
export function tablesOf(snapshot: Snapshot, source: Source, query: Query): Table[] {
  return VIEWS[query.choice("view", Object.keys(VIEWS))]
    .map((build) => build(snapshot, query, source))
    .filter(({ rows, note }) => rows.length > 0 || note !== undefined);
}

function uplink({ stats: { uplink: link }, pace }: Snapshot): Table {
  if (link?.state === "down") {
    return {
      title: "Uplink",
      words: ["Hub", "State", "Why"],
      numbers: [],
      rows: Object.entries(link.addressErrors)
        .map(([address, error]) => ({ level: "error", cells: [address, "down", error] })),
    };
  }
  return {
    title: "Uplink",
    words: ["Hub", "State"],
    numbers: ["Round trip", "Sending", "Sent", "Received"],
    rows: (link ? [link] : []).map((link) => ({
      cells: [
        link.address!,
        link.state,
        link.rttMs === undefined ? "–" : `${link.rttMs.toFixed(1)} ms`,
        `${bytes(pace.sendRate)}/s`,
        bytes(link.sentBytes),
        bytes(link.receivedBytes),
      ],
    })),
  };
}

function forward({ stats, pace }: Snapshot): Table {
  const withholds = Object.values(stats.forward ?? {}).some(isWithholding);
  const isStalled = (name: string): boolean => pace.logs.get(name)?.stalledMs !== undefined;
  return {
    title: "Forwarding",
    words: ["Log", "State"],
    numbers: ["Backlog", "Size", "Oldest", "Forwarded", ...withholds ? ["Withheld"] : []],
    rows: Object.entries(stats.forward ?? {}).map(([name, log]) => ({
      level: isStalled(name) ? "warning" : STATE_LEVELS[log.state],
      cells: [
        name,
        isStalled(name) ? "unconfirmed" : log.state,
        count(log.backlogMessages),
        bytes(log.backlogBytes),
        log.backlogMessages > 0 ? span(log.oldestAgeMs) : "–",
        count(log.forwarded),
        ...withholds ? [count(log.withheld)] : [],
      ],
    })),
  };
}

/** The count alone would not do, since it starts again with the relay. */
export function isWithholding(log: { leaving: string; withheld: number }): boolean {
  return log.leaving === "some" || log.withheld > 0;
}

function logs({ stats, now, fullLogs }: Snapshot): Table {
  return {
    title: "Logs",
    words: ["Log", "State"],
    numbers: ["Messages", "On disk", "First offset", "Last offset", "Oldest"],
    rows: Object.entries(stats.logs ?? {}).map(([name, log]) => ({
      level: log.diskError || fullLogs.has(name) ? "error" : "ok",
      cells: [
        name,
        log.diskError ? "Disk error" : fullLogs.has(name) ? "Full" : "ok",
        count(log.messages),
        bytes(log.diskBytes),
        count(log.firstOffset),
        count(log.lastOffset),
        log.oldestTime === undefined ? "–" : span(now - log.oldestTime),
      ],
    })),
  };
}

export function dropsTable(snapshot: Snapshot): Table {
  return {
    title: "Drops and refusals",
    words: ["Part", "Counter"],
    numbers: ["Count", "Last"],
    rows: snapshot.drops.map((drop) => ({
      level: dropLevel(drop),
      quiet: drop.value === 0,
      cells: [
        drop.part,
        drop.meaning,
        count(drop.value),
        drop.grewMsAgo === undefined ? "–" : `${span(drop.grewMsAgo)} ago`,
      ],
    })),
  };
}
