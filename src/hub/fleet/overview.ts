// What the page and the terminal show. It is worded here, so that the two cannot differ.
import { printable } from "../../core/message/text.ts";
import { bytes, count, span } from "../../services/monitor/format.ts";
import type { Overview } from "../../services/monitor/overview.ts";
import type { Table } from "../../services/monitor/table.ts";
import { MAX_SITES } from "./fleet.ts";
import type { Site } from "./site.ts";

const STATES = { ok: "Healthy", warning: "Warning", error: "Unhealthy" };

type Summary = Pick<Overview, "level" | "headline" | "figures">;

export function summaryOf(sites: Site[]): Summary {
  const online = sites.filter(({ online }) => online), offline = sites.length - online.length;
  const having = (level: string): number => online.filter(({ health }) => health === level).length;
  const errors = having("error"), warnings = having("warning");
  const troubles = [[offline, "offline"], [errors, "unhealthy"], [
    warnings,
    "with warnings",
  ]] as const;
  const verdict = troubles.filter(([n]) => n > 0).map(([n, what]) => `${count(n)} ${what}`);
  const all = `${count(sites.length)} site${sites.length === 1 ? "" : "s"}` +
    (sites.length >= MAX_SITES ? " (no more are listed)" : "");
  const oldestMs = online.reduce((most, { backlogAgeMs = 0 }) => Math.max(most, backlogAgeMs), 0);
  return {
    level: offline + errors > 0 ? "error" : warnings > 0 || sites.length === 0 ? "warning" : "ok",
    headline: sites.length === 0
      ? "No site has reported yet. Set uplink.status on the relays"
      : `${all}: ${verdict.join(", ") || "all healthy"}`,
    figures: [
      { label: "Online", value: count(online.length), detail: `of ${count(sites.length)}` },
      {
        label: "Offline",
        value: count(offline),
        detail: `${count(sites.filter(({ stopped }) => stopped).length)} stopped cleanly`,
        level: offline > 0 ? "error" : "ok",
      },
      {
        label: "Unhealthy",
        value: count(errors),
        detail: `${count(warnings)} more with warnings`,
        level: errors > 0 ? "error" : warnings > 0 ? "warning" : "ok",
      },
      {
        label: "Backlog",
        value: count(online.reduce((sum, { backlog = 0 }) => sum + backlog, 0)),
        detail: oldestMs > 0 ? `oldest ${span(oldestMs)}` : "at the sites that are online",
      },
    ],
  };
}

function stateOf({ online, stopped, health, lastSeen }: Site, now: number): string {
  if (online) return STATES[health];
  return `${stopped ? "Stopped" : "Offline, seen"} ${span(now - Date.parse(lastSeen))} ago`;
}

export function whyOf({ problems }: Site): string {
  return printable(problems.map(({ text }) => text).join("; "));
}

/** Whether each word of `search` is somewhere in the site's text. */
export function isFound(site: Site, search: string, now: number): boolean {
  const states = [stateOf(site, now), site.stopped ? "offline" : ""];
  const text = [site.name, ...states, site.version, whyOf(site)].join(" ").toLowerCase();
  return search.toLowerCase().split(/\s+/).every((word) => text.includes(word));
}

/** A terminal has no room for the column that says why. */
export function sitesTable(sites: Site[], now: number, withWhy: boolean): Table {
  const shown = (value: number | undefined, format: (value: number) => string): string =>
    value === undefined ? "–" : format(value);
  return {
    title: "Sites",
    words: ["Site", "State", "Version", ...withWhy ? ["Why"] : []],
    numbers: ["Backlog", "Oldest", "Mirror lag", "Disk", "Sent", "Received"],
    rows: sites.map((site) => ({
      level: site.online ? site.health : "error",
      cells: [
        site.name,
        stateOf(site, now),
        printable(site.version ?? "–"),
        ...withWhy ? [whyOf(site)] : [],
        shown(site.backlog, count),
        shown(site.backlog ? site.backlogAgeMs : undefined, span),
        shown(site.mirrorLag, count),
        shown(site.diskBytes, bytes),
        shown(site.sentBytes, bytes),
        shown(site.receivedBytes, bytes),
      ],
    })),
  };
}
