import type { Level } from "./catalogue.ts";
import type { ClientInfo, Clients } from "./clients.ts";
import { bytes, count, span } from "./format.ts";
import { dropLevel } from "./health.ts";
import type { Snapshot } from "./monitor.ts";

const SHOWN_CLIENTS = 20, SHOWN_STREAMS = 20, SHOWN_SUBJECTS = 2, MAX_TEXT_LENGTH = 60;
const STATE_LEVELS: Record<string, Level> = { offline: "warning", waiting: "error" };

export interface Table {
  title: string;
  note?: string;
  /** The columns of words come first. Those of numbers follow, and are set to the right. */
  words: string[];
  numbers: string[];
  /** A quiet row is a counter at 0. */
  rows: { cells: string[]; level?: Level; quiet?: boolean }[];
}

export function tablesOf(snapshot: Snapshot, clients: Clients): Table[] {
  const optional = [
    cutOffs(snapshot, clients),
    uplink(snapshot),
    forward(snapshot),
    mirrors(snapshot),
    logs(snapshot),
    streams(snapshot),
    consumers(snapshot),
  ];
  return [connections(snapshot, clients), ...optional.filter(({ rows }) => rows.length > 0)];
}

/** A client chooses its own name and subjects, and their length. */
function shorten(text: string): string {
  if (text.length <= MAX_TEXT_LENGTH) return text;
  return `${text.slice(0, MAX_TEXT_LENGTH).toWellFormed()}…`;
}

function clientName({ cid, name }: { cid: number; name: string | undefined }): string {
  return `#${cid} ${shorten(name ?? "")}`.trim();
}

function subjectsOf({ listed, subscriptions }: ClientInfo): string {
  const shown = listed.map(({ subject }) => shorten(subject)), more = subscriptions - shown.length;
  return [...shown, ...more > 0 ? [`+${count(more)}`] : []].join(" ") || "–";
}

function connections({ stats, now }: Snapshot, clients: Clients): Table {
  const { items } = clients.list({
    offset: 0,
    limit: SHOWN_CLIENTS,
    order: "pending",
    state: "open",
    maxListedEach: SHOWN_SUBJECTS,
  });
  return {
    title: "Connections",
    note: items.length < stats.connections
      ? `The ${items.length} of ${count(stats.connections)} with most pending. /connz has all`
      : undefined,
    words: ["Client", "From", "Subscribed to"],
    numbers: ["Pending", "Published", "Received", "Age"],
    rows: items.map((client) => ({
      level: client.isLagging ? "warning" : "ok",
      cells: [
        clientName(client) + (client.user ? ` (${shorten(client.user)})` : ""),
        client.transport === "local" ? "in process" : `${client.ip} ${client.transport}`,
        subjectsOf(client),
        bytes(client.pendingBytes),
        count(client.inMsgs),
        count(client.outMsgs),
        span(now - client.startedAt),
      ],
    })),
  };
}

function cutOffs({ now }: Snapshot, clients: Clients): Table {
  return {
    title: "Slow consumers",
    words: ["Client", "From"],
    numbers: ["Was behind by", "Cut off"],
    rows: clients.recentCutOffs.toReversed().map((each) => ({
      cells: [clientName(each), each.ip, bytes(each.pendingBytes), `${span(now - each.time)} ago`],
    })),
  };
}

function uplink({ stats }: Snapshot): Table {
  return {
    title: "Uplink",
    words: ["State", "Hub"],
    numbers: ["Round trip", "Sent", "Received"],
    rows: (stats.uplink ? [stats.uplink] : []).map((link) => ({
      level: link.state === "up" ? "ok" : "error",
      cells: [
        link.state,
        link.address ?? "–",
        link.rttMs === undefined ? "–" : `${link.rttMs.toFixed(1)} ms`,
        bytes(link.sentBytes),
        bytes(link.receivedBytes),
      ],
    })),
  };
}

function forward({ stats }: Snapshot): Table {
  const withholds = Object.values(stats.forward ?? {}).some(isWithholding);
  return {
    title: "Forwarding",
    words: ["Log", "State"],
    numbers: ["Backlog", "Size", "Oldest", "Forwarded", ...withholds ? ["Withheld"] : []],
    rows: Object.entries(stats.forward ?? {}).map(([name, log]) => ({
      level: STATE_LEVELS[log.state],
      cells: [
        name,
        log.state,
        count(log.backlogMessages),
        bytes(log.backlogBytes),
        log.backlogMessages > 0 ? span(log.oldestAgeMs) : "–",
        count(log.forwarded),
        ...withholds ? [count(log.withheld)] : [],
      ],
    })),
  };
}

function mirrors({ stats }: Snapshot): Table {
  return {
    title: "Mirrors",
    words: ["Stream", "State"],
    numbers: ["Lag", "Last sequence", "Copied", "Missed"],
    rows: Object.entries(stats.mirrors ?? {}).map(([name, mirror]) => ({
      level: STATE_LEVELS[mirror.state],
      cells: [
        shorten(name),
        mirror.state,
        ...[mirror.lag, mirror.lastSequence, mirror.copied, mirror.missed].map((n) => count(n)),
      ],
    })),
  };
}

/** The count alone would not do, since it starts again with the relay. */
export function isWithholding(log: { leaving: string; withheld: number }): boolean {
  return log.leaving === "some" || log.withheld > 0;
}

function logs({ stats, now }: Snapshot): Table {
  return {
    title: "Logs",
    words: ["Log"],
    numbers: ["Messages", "On disk", "First offset", "Last offset", "Oldest"],
    rows: Object.entries(stats.logs ?? {}).map(([name, log]) => ({
      level: log.diskError ? "error" : "ok",
      cells: [
        name,
        count(log.messages),
        bytes(log.diskBytes),
        count(log.firstOffset),
        count(log.lastOffset),
        log.oldestTime === undefined ? "–" : span(now - log.oldestTime),
      ],
    })),
  };
}

function streams({ stats }: Snapshot): Table {
  const all = Object.entries(stats.jetstream?.streams ?? {}).sort(([, a], [, b]) =>
    b.bytes - a.bytes
  );
  return {
    title: "Streams",
    note: noteOfShown(all.length, "that are largest"),
    words: ["Stream", "Storage"],
    numbers: ["Messages", "Size", "Last sequence", "Consumers"],
    rows: all.slice(0, SHOWN_STREAMS).map(([name, stream]) => ({
      level: stream.diskError ? "error" : "ok",
      cells: [
        shorten(name),
        stream.storage,
        count(stream.messages),
        bytes(stream.bytes),
        count(stream.lastSequence),
        count(Object.keys(stream.consumers).length),
      ],
    })),
  };
}

function consumers({ stats }: Snapshot): Table {
  const all = Object.entries(stats.jetstream?.streams ?? {})
    .flatMap(([stream, { consumers }]) =>
      Object.entries(consumers).map(([name, each]) => ({ stream, name, ...each }))
    )
    .sort((a, b) => b.lag - a.lag);
  return {
    title: "Consumers",
    note: noteOfShown(all.length, "with most lag"),
    words: ["Stream", "Consumer"],
    numbers: ["Lag", "Unacknowledged", "Redelivered", "Missed"],
    rows: all.slice(0, SHOWN_STREAMS).map((
      { stream, name, lag, unacknowledged, redelivered, missed },
    ) => ({
      cells: [
        shorten(stream),
        shorten(name),
        ...[lag, unacknowledged, redelivered, missed].map((n) => count(n)),
      ],
    })),
  };
}

function noteOfShown(total: number, which: string): string | undefined {
  return total > SHOWN_STREAMS
    ? `The ${SHOWN_STREAMS} of ${count(total)} ${which}. /jsz has all`
    : undefined;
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
