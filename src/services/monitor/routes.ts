import uplotScript from "uplot/dist/uPlot.iife.min.js" with { type: "text" };
import uplotStyle from "uplot/dist/uPlot.min.css" with { type: "text" };
import { connz, healthz, jsz, leafz, subsz, varz } from "./endpoints.ts";
import { RANGES } from "./history.ts";
import type { Monitor } from "./monitor.ts";
import { overview } from "./overview.ts";
import chartsScript from "./page/charts.js" with { type: "text" };
import script from "./page/dashboard.js" with { type: "text" };
import page from "./page/index.html" with { type: "text" };
import overviewScript from "./page/overview.js" with { type: "text" };
import subjectScript from "./page/subject.js" with { type: "text" };
import subjectsStyle from "./page/subjects.css" with { type: "text" };
import subjectsScript from "./page/subjects.js" with { type: "text" };
import tablesScript from "./page/tables.js" with { type: "text" };
import traceStyle from "./page/trace.css" with { type: "text" };
import traceScript from "./page/trace.js" with { type: "text" };
import type { Query } from "./query.ts";
import type { Routes } from "./respond.ts";
import type { Subjects } from "./subjects/subjects.ts";

export function routesOf(
  monitor: Monitor,
  subjects: Subjects,
  trace: (query: Query) => object,
): Routes {
  const { clients, jetstream } = monitor.source;
  return {
    files: {
      "/": ["text/html", page],
      "/dashboard.js": ["text/javascript", script],
      "/charts.js": ["text/javascript", chartsScript],
      "/overview.js": ["text/javascript", overviewScript],
      "/subject.js": ["text/javascript", subjectScript],
      "/subjects.js": ["text/javascript", subjectsScript],
      "/subjects.css": ["text/css", subjectsStyle],
      "/tables.js": ["text/javascript", tablesScript],
      "/trace.js": ["text/javascript", traceScript],
      "/trace.css": ["text/css", traceStyle],
      "/uplot.js": ["text/javascript", uplotScript],
      "/uplot.css": ["text/css", uplotStyle],
    },
    endpoints: {
      "/healthz": (query) => healthz(monitor.snapshot(), query),
      "/varz": () => varz(monitor.snapshot()),
      "/connz": (query) => connz(monitor.snapshot(), query, clients),
      "/subsz": (query) => subsz(monitor.snapshot(), query, clients),
      "/leafz": (query) => leafz(monitor.snapshot(), query),
      "/jsz": (query) => jsz(monitor.snapshot(), query, jetstream),
      // Loaded at first use, since its library takes 4 MiB.
      "/metrics": async () => (await import("./metrics.ts")).metrics(monitor.snapshot(), clients),
      "/overview": (query) => overview(monitor, query),
      "/subjects": (query) => subjects.tree(query),
      "/subject": (query) => subjects.detail(query),
      "/trace": trace,
      "/history": (query) => monitor.history.plot(query.choice("range", RANGES), monitor.plotTime),
    },
  };
}
