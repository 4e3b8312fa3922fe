// Keeps out the web pages that `rest.origins` does not list. A program sends nothing of a page.
import { isIp } from "../../io/transport/tcp.ts";

export interface PageRules {
  readonly origins: readonly string[];
  /** The listener's. */
  readonly hostname?: string;
}

/** Why a request is refused, if a foreign page may have sent it. */
export function objectionToPage(
  { headers, method }: Request,
  url: URL,
  rules: PageRules,
  isSecure: boolean,
): string | undefined {
  const { origins } = rules;
  if (origins.includes("*")) return undefined;
  // A page can point its own name at this machine, and its requests then look like the relay's own.
  // They still carry that name. With TLS the browser itself refuses the certificate.
  const host = URL.parse(`${url.protocol}//${headers.get("host") ?? url.host}`);
  if (!host || !(isSecure || [host, url].every(({ hostname }) => isOwnName(hostname, rules)))) {
    return "The Host is not one of the relay's names. Add its URL to rest.origins";
  }
  // An old browser sends a form with no Origin.
  const referrer = method === "POST" ? URL.parse(headers.get("referer") ?? "")?.origin : undefined;
  const origin = headers.get("origin") ?? referrer;
  const isAllowed = origin === undefined
    ? !/^(cross|same)-site$/.test(headers.get("sec-fetch-site") ?? "")
    : origins.includes(origin.toLowerCase()) || URL.parse(origin)?.host === host.host;
  return isAllowed ? undefined : "This page's origin is not in rest.origins";
}

/** An address cannot be pointed elsewhere. The port is free, for tunnels. */
function isOwnName(name: string, { origins, hostname }: PageRules): boolean {
  return isIp(name) || name === "localhost" || name === hostname?.toLowerCase() ||
    origins.some((origin) => URL.parse(origin)?.hostname === name);
}

/** Lets a page that has passed read `response`. Only a listed one may use the browser's logins. */
export function shareWithPage(request: Request, response: Response, { origins }: PageRules): void {
  const origin = request.headers.get("origin"), { headers } = response;
  if (origin === null) return;
  headers.set("access-control-allow-origin", origin);
  if (origins.includes(origin.toLowerCase())) {
    headers.set("access-control-allow-credentials", "true");
  }
}

/** The answer to a browser that asks before it sends. */
export function preflight(method: string): Response {
  const headers = {
    "access-control-allow-methods": method,
    "access-control-allow-headers": "Authorization, Content-Type, Idempotency-Key, Last-Event-ID",
    "access-control-max-age": "600",
  };
  return new Response(null, { status: 204, headers });
}
