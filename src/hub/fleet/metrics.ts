import { Counter, Gauge, Registry } from "prom-client";
import { printable } from "../../core/message/text.ts";
import type { Schedule } from "./schedule.ts";
import type { Site } from "./site.ts";

type Reader = (site: Site) => number | boolean | undefined;

const seconds = (ms: number | undefined): number | undefined => ms && ms / 1000;

/** A name that ends in `_total` is a counter. */
const OF_A_SITE: Record<string, [help: string, read: Reader]> = {
  online: ["1 while the site answers", (site) => site.online],
  last_seen_timestamp_seconds: ["When it was last heard", (s) => seconds(Date.parse(s.lastSeen))],
  healthy: ["1 while it is online and has no error", (s) => s.online && s.health !== "error"],
  problems: ["Errors and warnings in its last status", (site) => site.problems.length],
  uptime_seconds: ["How long it had run", (site) => seconds(site.uptimeMs)],
  backlog_messages: ["Logged, and not yet confirmed by the hub", (site) => site.backlog],
  backlog_age_seconds: ["How long the oldest of those had waited", (s) => seconds(s.backlogAgeMs)],
  mirror_lag_messages: ["Messages that its mirrors had yet to copy", (site) => site.mirrorLag],
  disk_bytes: ["Size of its logs and file streams", (site) => site.diskBytes],
  sent_bytes_total: ["Bytes from the site to the hub", (site) => site.sentBytes],
  received_bytes_total: ["Bytes from the hub to the site", (site) => site.receivedBytes],
};

/** The sites in Prometheus's text format. */
export async function metrics(sites: Site[], { problem, askedAt }: Schedule): Promise<Response> {
  const registry = new Registry();
  function add(name: string, help: string, ...labelNames: string[]): Counter | Gauge {
    const options = { name, help, labelNames, registers: [registry] };
    return name.endsWith("_total") ? new Counter(options) : new Gauge(options);
  }
  add("skerry_fleet_up", "1 while the sites can be asked").inc(Number(!problem));
  add("skerry_fleet_asked_timestamp_seconds", "When they were last asked")
    .inc(seconds(askedAt) ?? 0);
  add("skerry_fleet_sites", "Sites in the list").inc(sites.length);
  const info = add("skerry_site_info", "The site's version", "site", "version");
  for (const { name, version = "" } of sites) {
    info.inc({ site: name, version: printable(version) }, 1);
  }
  for (const [name, [help, read]] of Object.entries(OF_A_SITE)) {
    const metric = add(`skerry_site_${name}`, help, "site");
    for (const site of sites) {
      const value = read(site);
      if (value !== undefined) metric.inc({ site: site.name }, Number(value));
    }
  }
  return new Response(await registry.metrics(), {
    headers: { "content-type": registry.contentType },
  });
}
