import * as v from "valibot";
import { flag, flagOr, isObject, port, section, text } from "./values.ts";

/** TLS for clients. The files are in PEM form. */
export interface TlsOptions {
  /** The relay's certificate, followed by any intermediate ones. */
  certFile: string;
  /** Its private key, not encrypted. */
  keyFile: string;
  /** If given, each client must show a certificate that one of these authorities has signed. */
  caFile?: string;
  /** Start TLS before INFO, so that nothing is sent in clear. Clients must be told to as well. */
  first?: boolean;
}

/** A listener for browsers, with the same users and limits as the main one. */
export interface WebSocketOptions {
  /** With 0, the system picks a free one. */
  port: number;
  /** Default 127.0.0.1. */
  hostname?: string;
  /** The pages that may connect, such as `"https://shop.example"`, or `"*"` for all. Default none. */
  origins?: string[];
  /** Certificates of its own, or false for plain `ws://`. By default it follows the relay's `tls`. */
  tls?: false | Omit<TlsOptions, "first">;
}

/** HTTP for scripts, webhooks and pages, with the same users and limits as the main listener. */
export interface RestOptions {
  /** With 0, the system picks a free one. Leave it out to give `origins` for `relay.fetch` alone. */
  port?: number;
  /** Default 127.0.0.1. */
  hostname?: string;
  /** The pages that may call, and further names of the relay, as URLs, or `"*"` for all. Default none. */
  origins?: string[];
  /** Certificates of its own, or false for plain `http://`. By default it follows the relay's `tls`. */
  tls?: false | Omit<TlsOptions, "first">;
}

const files = { certFile: text, keyFile: text, caFile: v.optional(text) };

export const tlsSchema = section({ ...files, first: v.optional(flag, false) });

const origin = v.pipe(
  text,
  v.check((value) => {
    const url = URL.parse(value);
    if (!url?.host || url.host.includes("*")) return value === "*";
    return url.href.replace(/\/$/, "") === `${url.protocol}//${url.host}`;
  }, 'give a scheme and a host with no path, such as "https://shop.example", or "*"'),
  v.transform((value) => URL.parse(value)?.href.replace(/\/$/, "").toLowerCase() ?? value),
);

const OWN_OR_NO_TLS = "give false, or certFile and keyFile";
const ownTls = section(files);
const noTls = v.pipe(flagOr(OWN_OR_NO_TLS), v.literal(false, OWN_OR_NO_TLS));

/** The options that open a port for clients beside the main one. Each has `listenerEntries`. */
export const FURTHER_LISTENERS = ["websocket", "mqtt", "rest"] as const;

export const listenerEntries = {
  port,
  hostname: v.optional(text, "127.0.0.1"),
  tls: v.optional(v.lazy((input) => isObject(input) ? ownTls : noTls)),
};

const origins = v.optional(v.array(origin, "give a list of origins"), []);

export const websocketSchema = section({ ...listenerEntries, origins });

export const restSchema = v.pipe(
  section({ ...listenerEntries, port: v.optional(port), origins }),
  v.check(
    ({ port, origins }) => port !== undefined || origins.length > 0,
    "give a port, or origins for relay.fetch",
  ),
);
