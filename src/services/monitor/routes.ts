import uplotScript from "uplot/dist/uPlot.iife.min.js" with { type: "text" };
import uplotStyle from "uplot/dist/uPlot.min.css" with { type: "text" };
import { connz, healthz, jsz, leafz, subsz, varz } from "./endpoints.ts";
import { type Gate, refusal } from "./gate.ts";
import { RANGES } from "./history.ts";
import type { Monitor } from "./monitor.ts";
import { overview } from "./overview.ts";
import chartsScript from "./page/charts.js" with { type: "text" };
import style from "./page/dashboard.css" with { type: "text" };
import script from "./page/dashboard.js" with { type: "text" };
import page from "./page/index.html" with { type: "text" };
import { BadQuery, Query } from "./query.ts";

/** These hold no data, so a browser gets them without the token, and the page then asks for it. */
const FILES = new Map([
  ["/", ["text/html", page]],
  ["/dashboard.css", ["text/css", uplotStyle + style]],
  ["/dashboard.js", ["text/javascript", script]],
  ["/charts.js", ["text/javascript", chartsScript]],
  ["/uplot.js", ["text/javascript", uplotScript]],
]);

type Endpoint = (monitor: Monitor, query: Query) => object;

const ENDPOINTS = new Map<string, Endpoint>([
  ["/healthz", (monitor, query) => healthz(monitor.snapshot(), query)],
  ["/varz", (monitor) => varz(monitor.snapshot())],
  ["/connz", (monitor, query) => connz(monitor.snapshot(), query, monitor.source.clients)],
  ["/subsz", (monitor, query) => subsz(monitor.snapshot(), query, monitor.source.clients)],
  ["/leafz", (monitor, query) => leafz(monitor.snapshot(), query)],
  ["/jsz", (monitor, query) => jsz(monitor.snapshot(), query, monitor.source.jetstream)],
  // Loaded at first use, since its library takes 4 MiB.
  ["/metrics", async (monitor) => (await import("./metrics.ts")).metrics(monitor.snapshot())],
  ["/overview", overview],
  [
    "/history",
    ({ history, plotTime }, query) => history.plot(query.choice("range", RANGES), plotTime),
  ],
]);

const HEADERS = {
  "cache-control": "no-store",
  "x-content-type-options": "nosniff",
  // The page sets clients' text as text. Should that ever fail, nothing in it could run or load.
  "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; " +
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
};

export async function respond(request: Request, monitor: Monitor, gate: Gate): Promise<Response> {
  const response = gate.checkHost(request) ?? await route(request, monitor, gate);
  for (const [name, value] of Object.entries(HEADERS)) response.headers.set(name, value);
  return response;
}

async function route(request: Request, monitor: Monitor, gate: Gate): Promise<Response> {
  if (request.method !== "GET" && request.method !== "HEAD") {
    return refusal(405, "The monitor is read-only. Use GET", { allow: "GET, HEAD" });
  }
  const { pathname, searchParams } = new URL(request.url);
  const [type, text] = FILES.get(pathname) ?? [];
  if (type) return new Response(text, { headers: { "content-type": `${type}; charset=utf-8` } });
  const endpoint = ENDPOINTS.get(pathname);
  if (!endpoint) return refusal(404, `Ask for one of: /, ${[...ENDPOINTS.keys()].join(", ")}`);
  try {
    const answer = gate.checkToken(request) ?? await endpoint(monitor, new Query(searchParams));
    return answer instanceof Response ? answer : Response.json(answer);
  } catch (error) {
    if (error instanceof BadQuery) return refusal(400, error.message);
    throw error;
  }
}
