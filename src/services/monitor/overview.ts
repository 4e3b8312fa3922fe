// What the dashboard and `skerry status` show. It is worded here, so that the two cannot differ.
import type { Level } from "./catalogue.ts";
import { bytes, count, rate, span } from "./format.ts";
import { dropLevel, levelOf, type Problem, problemsOf } from "./health.ts";
import { backlogOf, type History } from "./history.ts";
import type { Monitor, Snapshot } from "./monitor.ts";
import type { Query } from "./query.ts";
import type { Table } from "./table.ts";
import { dropsTable, isWithholding, tablesOf } from "./tables.ts";

/** Below one message in this many seconds, the newest point of the history says too little. */
const BUSY_SECONDS = 1;
/** A young relay that has had a lone message cannot tell how soon the next one comes. */
const LONE_MESSAGE_SECONDS = 60;
const HEADLINES = { ok: "Healthy", warning: "Healthy, with warnings", error: "Unhealthy" };

interface Figure {
  label: string;
  value: string;
  detail: string;
  level?: Level;
}

export interface Overview {
  name: string;
  about: string;
  level: Level;
  headline: string;
  problems: Problem[];
  forwards: boolean;
  hasMqtt: boolean;
  figures: Figure[];
  tables: Table[];
  drops: Table;
}

export function overview(monitor: Monitor, query: Query): Overview {
  const snapshot = monitor.snapshot(), { identity, uptimeMs, memoryBytes } = snapshot;
  const problems = problemsOf(snapshot), level = levelOf(problems);
  return {
    name: identity.name ?? `${identity.hostname}:${identity.port}`,
    about: `Skerry ${identity.version}, up ${span(uptimeMs)}, ${bytes(memoryBytes)} of memory`,
    level,
    headline: HEADLINES[level],
    problems,
    forwards: snapshot.stats.forward !== undefined,
    hasMqtt: snapshot.stats.mqtt !== undefined,
    figures: [...trafficFigures(snapshot, monitor.history), ...uplinkFigures(snapshot)],
    tables: tablesOf(snapshot, monitor.source, query),
    drops: dropsTable(snapshot),
  };
}

function flow(label: string, history: History, way: "in" | "out"): Figure {
  const { latest } = history, msgs = `${way}Msgs` as const, size = `${way}Bytes` as const;
  if (!latest) return { label, value: "–", detail: "measuring" };
  const now = { label, value: rate(latest[msgs]), detail: `${bytes(latest[size])}/s` };
  const recent = history.recent(msgs)!, messages = Math.round(recent[msgs] * recent.seconds);
  if (latest[msgs] * BUSY_SECONDS >= 1 || messages === 0) return now;
  const mean = messages / Math.max(recent.seconds, messages === 1 ? LONE_MESSAGE_SECONDS : 0);
  const detail = `${count(messages)} in the last ${span(1000 * Math.round(recent.seconds))}`;
  // The mean of a flood that has ended must not pass for what flows now.
  return { label, value: mean * BUSY_SECONDS < 1 ? rate(mean) : now.value, detail };
}

function trafficFigures({ stats, laggingClients, drops }: Snapshot, history: History): Figure[] {
  const cutOffs = drops.find(({ metric }) => metric === "skerry_slow_consumers_total")!;
  return [
    flow("Messages in", history, "in"),
    flow("Messages out", history, "out"),
    {
      label: "Connections",
      value: count(stats.connections),
      detail: `${count(stats.subscriptions)} subscription${stats.subscriptions === 1 ? "" : "s"}`,
    },
    {
      label: "Slow consumers",
      value: count(stats.slowConsumers),
      detail: `${count(laggingClients)} falling behind`,
      level: laggingClients > 0 ? "warning" : dropLevel(cutOffs),
    },
  ];
}

function uplinkFigures({ stats, now, pace }: Snapshot): Figure[] {
  const { uplink, forward } = stats;
  if (!uplink) return [];
  const isUp = uplink.state === "up";
  const link: Figure = {
    label: "Uplink",
    value: isUp ? "Up" : "Down",
    detail: `for ${span(now - uplink.since)}${isUp ? `, sending ${bytes(pace.sendRate)}/s` : ""}`,
    level: isUp ? "ok" : "error",
  };
  if (!forward) return [link];
  const backlog = backlogOf(stats), logs = Object.values(forward);
  const drains = [...pace.logs.values()];
  const isStuck = !isUp || logs.some(({ state }) => state === "waiting") ||
    drains.some(({ stalledMs }) => stalledMs !== undefined);
  const leftMs = Math.max(0, ...drains.map(({ leftMs = 0 }) => leftMs));
  const oldestMs = Math.max(...logs.map(({ oldestAgeMs }) => oldestAgeMs));
  const sum = (key: "withheld" | "setAside" | "dropped" | "refused"): number =>
    logs.reduce((total, log) => total + log[key], 0);
  const details = [
    backlog > 0 && `oldest ${span(oldestMs)}`,
    leftMs > 0 && (leftMs < Infinity ? `about ${span(leftMs)} left` : "not shrinking"),
    logs.some(({ leaving }) => leaving === "none") && "a log may not leave",
    logs.some(isWithholding) && `${count(sum("withheld"))} withheld since the start`,
    sum("setAside") > 0 && `${count(sum("setAside"))} set aside`,
    sum("dropped") > 0 && `${count(sum("dropped"))} dropped`,
    sum("refused") > 0 && `${count(sum("refused"))} refused`,
  ];
  return [link, {
    label: "Backlog",
    value: count(backlog),
    detail: details.filter(Boolean).join(", ") || "all forwarded",
    level: backlog > 0 && isStuck ? "warning" : "ok",
  }];
}
