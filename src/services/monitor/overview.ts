// What the dashboard and `skerry status` show. It is worded here, so that the two cannot differ.
import type { Level } from "./catalogue.ts";
import { bytes, count, rate, span } from "./format.ts";
import { dropLevel, levelOf, type Problem, problemsOf } from "./health.ts";
import { backlogOf, type Point } from "./history.ts";
import type { Monitor, Snapshot } from "./monitor.ts";
import { dropsTable, isWithholding, type Table, tablesOf } from "./tables.ts";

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
  figures: Figure[];
  tables: Table[];
  drops: Table;
}

export function overview(monitor: Monitor): Overview {
  const snapshot = monitor.snapshot(), { identity, uptimeMs, memoryBytes } = snapshot;
  const problems = problemsOf(snapshot), level = levelOf(problems);
  return {
    name: identity.name ?? `${identity.hostname}:${identity.port}`,
    about: `Skerry ${identity.version}, up ${span(uptimeMs)}, ${bytes(memoryBytes)} of memory`,
    level,
    headline: HEADLINES[level],
    problems,
    forwards: snapshot.stats.forward !== undefined,
    figures: [...trafficFigures(snapshot, monitor.history.latest), ...uplinkFigures(snapshot)],
    tables: tablesOf(snapshot, monitor.source.clients),
    drops: dropsTable(snapshot),
  };
}

function trafficFigures({ stats, laggingClients, drops }: Snapshot, latest?: Point): Figure[] {
  const flow = (label: string, msgs?: number, size?: number): Figure => ({
    label,
    value: msgs === undefined ? "–" : `${rate(msgs)}/s`,
    detail: size === undefined ? "measuring" : `${bytes(size)}/s`,
  });
  const cutOffs = drops.find(({ metric }) => metric === "skerry_slow_consumers_total")!;
  return [
    flow("Messages in", latest?.inMsgs, latest?.inBytes),
    flow("Messages out", latest?.outMsgs, latest?.outBytes),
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

function uplinkFigures({ stats, now }: Snapshot): Figure[] {
  const { uplink, forward } = stats;
  if (!uplink) return [];
  const isUp = uplink.state === "up";
  const link: Figure = {
    label: "Uplink",
    value: isUp ? "Up" : "Down",
    detail: `for ${span(now - uplink.since)}`,
    level: isUp ? "ok" : "error",
  };
  if (!forward) return [link];
  const backlog = backlogOf(stats), logs = Object.values(forward);
  const isStuck = !isUp || logs.some(({ state }) => state === "waiting");
  const oldestMs = Math.max(...logs.map(({ oldestAgeMs }) => oldestAgeMs));
  const sum = (key: "withheld" | "setAside" | "dropped" | "refused"): number =>
    logs.reduce((total, log) => total + log[key], 0);
  const details = [
    backlog > 0 && `oldest ${span(oldestMs)}`,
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
