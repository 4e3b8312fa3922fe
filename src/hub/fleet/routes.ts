import { count, span } from "../../services/monitor/format.ts";
import { refusal } from "../../services/monitor/gate.ts";
import type { Routes } from "../../services/monitor/respond.ts";
import type { Fleet } from "./fleet.ts";
import { metrics } from "./metrics.ts";
import { isFound, sitesTable, summaryOf } from "./overview.ts";
import style from "./page/fleet.css" with { type: "text" };
import script from "../../services/monitor/page/fleet.js" with { type: "text" };
import page from "./page/index.html" with { type: "text" };
import type { Schedule } from "./schedule.ts";

/** The search runs here, so that a phone never has to fetch or draw thousands of rows. */
const SHOWN_SITES = 250;

export function routesOf(fleet: Fleet, schedule: Schedule): Routes {
  return {
    files: {
      "/": ["text/html", page],
      "/fleet.css": ["text/css", style],
      "/fleet.js": ["text/javascript", script],
    },
    endpoints: {
      "/sites": () => schedule.problem ? refusal(503, schedule.problem) : fleet.sites(),
      "/metrics": () => metrics(fleet.sites(), schedule),
      "/overview": async (query) => {
        await schedule.look();
        return overview(fleet, schedule, query.text("search") ?? "");
      },
    },
  };
}

function overview(fleet: Fleet, { problem, askedAt }: Schedule, search: string): object {
  const sites = fleet.sites(), now = Date.now();
  const found = sites.filter((site) => isFound(site, search, now));
  const note = found.length > SHOWN_SITES
    ? `The worst ${SHOWN_SITES} of ${count(found.length)}. Search for the others`
    : `${count(found.length)} of ${count(sites.length)}, the worst first`;
  return {
    about: askedAt ? `The sites were asked ${span(now - askedAt)} ago` : "",
    ...summaryOf(sites),
    ...problem && { level: "error", headline: "The list is out of date" },
    problems: problem ? [{ text: problem }] : [],
    table: { ...sitesTable(found.slice(0, SHOWN_SITES), now, true), note },
  };
}
