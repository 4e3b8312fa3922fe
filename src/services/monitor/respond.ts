// The rules of access and the files that a relay's dashboard and the fleet's page have in common.
import type { Logger } from "../../core/logger.ts";
import { describe } from "../../core/message/errors.ts";
import { type Gate, refusal } from "./gate.ts";
import style from "./page/dashboard.css" with { type: "text" };
import pollScript from "./page/poll.js" with { type: "text" };
import tablesStyle from "./page/tables.css" with { type: "text" };
import viewScript from "./page/view.js" with { type: "text" };
import { BadQuery, Query } from "./query.ts";

type File = readonly [type: string, text: string];

export interface Routes {
  /** These hold no data, so a browser gets them without the token, and the page then asks for it. */
  readonly files: Record<string, File>;
  /** What is not a `Response` is sent as JSON. */
  readonly endpoints: Record<string, (query: Query) => object>;
}

const SHARED_FILES: Record<string, File> = {
  "/dashboard.css": ["text/css", style],
  "/tables.css": ["text/css", tablesStyle],
  "/poll.js": ["text/javascript", pollScript],
  "/view.js": ["text/javascript", viewScript],
};

const HEADERS = {
  "cache-control": "no-store",
  "x-content-type-options": "nosniff",
  // The page sets clients' text as text. Should that ever fail, nothing in it could run or load.
  "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; " +
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
};

/** The handler never rejects. */
export function handlerFor(
  routes: Routes,
  gate: Gate,
  logger: Logger,
): (request: Request) => Promise<Response> {
  return async (request) => {
    const response = gate.checkHost(request) ??
      await route(request, routes, gate).catch((error) => {
        if (error instanceof BadQuery) return refusal(400, error.message);
        logger.error("The monitor could not answer a request", { cause: describe(error) });
        return refusal(500, "Internal error. The log has the cause");
      });
    for (const [name, value] of Object.entries(HEADERS)) response.headers.set(name, value);
    return response;
  };
}

async function route(
  request: Request,
  { files, endpoints }: Routes,
  gate: Gate,
): Promise<Response> {
  if (request.method !== "GET" && request.method !== "HEAD") {
    return refusal(405, "The monitor is read-only. Use GET", { allow: "GET, HEAD" });
  }
  // A path starts with a slash, so it names nothing that an object inherits.
  const { pathname, searchParams } = new URL(request.url);
  const [type, text] = files[pathname] ?? SHARED_FILES[pathname] ?? [];
  if (type) return new Response(text, { headers: { "content-type": `${type}; charset=utf-8` } });
  const endpoint = endpoints[pathname];
  if (!endpoint) return refusal(404, `Ask for one of: /, ${Object.keys(endpoints).join(", ")}`);
  const answer = gate.checkToken(request) ?? await endpoint(new Query(searchParams));
  return answer instanceof Response ? answer : Response.json(answer);
}
