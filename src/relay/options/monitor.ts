import * as v from "valibot";
import { flag, port, section, text } from "./values.ts";

/** A read-only HTTP server with a dashboard, JSON endpoints and Prometheus metrics. */
export interface MonitorOptions {
  /** Default 8222. With 0, the system picks a free one. */
  port?: number;
  /** Default 127.0.0.1, whatever address the relay itself listens on. */
  hostname?: string;
  /** If given, each request for data needs the header `Authorization: Bearer TOKEN`. */
  token?: string;
  /** Further names by which it may be reached, such as `"relay.shop.example"`. */
  hosts?: string[];
  /** Lets the dashboard show any subject's messages, whatever users' permissions. Default false. */
  payloads?: boolean;
}

const token = v.pipe(
  text,
  v.regex(/^[!-~]+$/, "use ASCII letters, digits and signs, with no blank"),
);

const host = v.pipe(
  text,
  v.regex(/^[\w.-]+$/, 'give a name with no scheme and no port, such as "relay.shop.example"'),
);

export const monitorSchema = section({
  port: v.optional(port, 8222),
  hostname: v.optional(text, "127.0.0.1"),
  token: v.optional(token),
  hosts: v.optional(v.array(host, "give a list of host names"), []),
  payloads: v.optional(flag, false),
});
