import type { Broker } from "../../core/broker/broker.ts";
import type { Peer } from "../../core/broker/connection.ts";
import type { Connections } from "../../core/broker/connections.ts";
import { RelayError } from "../../core/message/errors.ts";
import type { Call, Site } from "./call.ts";
import { RestConnection } from "./connection.ts";
import { subscribe } from "./events.ts";
import { last } from "./last.ts";
import { objectionToPage, type PageRules, preflight, shareWithPage } from "./pages.ts";
import { publish, request } from "./publishing.ts";
import { explainClosing, HttpError, refusal } from "./refusals.ts";
import { readLogin } from "./wire/request.ts";

export type Address = Omit<Peer, "id">;

/** Whoever brings a request. */
export interface Carrier {
  readonly address: Address;
  /** Aborts if the client goes away. */
  readonly signal?: AbortSignal;
  /** Called if the request becomes a connection. */
  onOpen?(closed: AbortSignal): void;
}

const ROUTES = new Map<string, { method: string; serve(call: Call): Promise<Response> }>([
  ["pub", { method: "POST", serve: publish }],
  ["request", { method: "POST", serve: request }],
  ["sub", { method: "GET", serve: subscribe }],
  ["last", { method: "GET", serve: last }],
]);

/** What changes while a relay runs is asked for with each request. */
export interface RestSettings {
  readonly hasLogs: boolean;
  pageRules(): PageRules;
  isClosing(): boolean;
}

/** Answers HTTP requests, from the relay's own listener or from a program's server. */
export class RestServer {
  readonly #site: Site;
  readonly #connections: Connections;
  readonly #settings: RestSettings;

  constructor(broker: Broker, connections: Connections, settings: RestSettings) {
    this.#settings = settings;
    this.#site = {
      broker,
      get hasLogs(): boolean {
        return settings.hasLogs;
      },
      streams: new Set(),
      gathering: Promise.resolve(),
    };
    this.#connections = connections;
  }

  /** It never rejects. */
  async fetch(request: Request, carrier: Carrier): Promise<Response> {
    const { address } = carrier;
    const url = new URL(request.url), rules = this.#settings.pageRules();
    const objection = objectionToPage(request, url, rules, address.transport === "tls");
    const response = objection
      ? this.#refusePage(request, address, objection)
      : await this.#route(request, url, carrier);
    if (!objection) shareWithPage(request, response, rules);
    response.headers.set("cache-control", "no-store");
    response.headers.set("x-content-type-options", "nosniff");
    return response;
  }

  #refusePage({ headers }: Request, { hostname }: Address, why: string): Response {
    const { counters, logger } = this.#site.broker;
    const host = headers.get("host") ?? undefined, origin = headers.get("origin") ?? undefined;
    counters.refusedConnections++;
    logger.warn("Refused a request from a foreign page", { address: hostname, host, origin });
    return refusal(new RelayError("permission_denied", why));
  }

  async #route(
    request: Request,
    url: URL,
    { address, signal, onOpen }: Carrier,
  ): Promise<Response> {
    const [, name, path] = /^\/v1\/(\w+)\/(.*)$/.exec(url.pathname) ?? [], route = ROUTES.get(name);
    if (!route) {
      const remedy = "use /v1/pub/, /v1/request/, /v1/sub/ or /v1/last/, and then a subject";
      return refusal(new HttpError(404, "protocol_error", `There is no such route: ${remedy}`));
    }
    const { method, serve } = route, site = this.#site, connections = this.#connections;
    if (request.method === "OPTIONS") return preflight(method);
    if (request.method !== method) {
      const error = new HttpError(405, "protocol_error", `Use ${method} for /v1/${name}/`);
      return refusal(error, { allow: method });
    }
    if (this.#settings.isClosing()) return refusal(explainClosing(undefined));

    const { headers } = request, peer = { id: connections.nextId(), ...address };
    const connection = new RestConnection(
      site.broker,
      connections,
      peer,
      headers.get("user-agent"),
    );
    onOpen?.(connection.closed);
    connections.add(connection);
    if (signal?.aborted) connection.close();
    signal?.addEventListener("abort", () => connection.close(), { signal: connection.closed });
    try {
      await connection.authenticate(readLogin(headers));
      return await serve({ site, connection, request, path, query: url.searchParams });
    } catch (error) {
      return refusal(connection.closeOver(error));
    }
  }
}
