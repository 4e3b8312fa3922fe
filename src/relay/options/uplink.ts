import * as v from "valibot";
import { isLiteralSubject, overlaps } from "../../core/message/subject.ts";
import type { Login } from "../../protocols/nats/dialing/login.ts";
import { isUserSeed } from "../../protocols/nats/wire/nkey.ts";
import { parseHubUrl } from "../../services/uplink/link/hub_address.ts";
import {
  type Duration,
  duration,
  filters,
  flag,
  isObject,
  section,
  type Size,
  size,
  text,
} from "./values.ts";

/** The link to a NATS server or cluster, which the relay joins as a leaf node. */
export interface UplinkOptions {
  /**
   * The hub's leaf ports, as `nats-leaf://[user:password@]host[:7422]`, or `tls://` for TLS. With
   * `ws://` or `wss://`, its WebSocket port. A token goes in as `token@host`.
   */
  urls: string[];
  /** Whether to fail over to the addresses that the hub announces, too. Default false. */
  discover?: boolean;
  /** The token for URLs that hold none. */
  token?: string;
  /** The user for URLs that name none. */
  user?: string;
  /** That user's password. */
  password?: string;
  /** A user's nkey seed, which starts with `SU`. */
  nkeySeed?: string;
  /** The path of a NATS `.creds` file. */
  credsFile?: string;
  /**
   * Refuses a hub without TLS. `caFile` adds a CA, or the hub's self-signed certificate, to trust.
   * `certFile` and `keyFile` are a certificate to show. `first` is for a hub with `handshake_first`.
   */
  tls?: boolean | { caFile?: string; certFile?: string; keyFile?: string; first?: boolean };
  /** Only these subjects cross. A list holds both ways; `out` leaves the site and `in` enters it. */
  allow?: string[] | { out?: string[]; in?: string[] };
  /** These subjects never cross, even if `allow` has them. */
  deny?: string[] | { out?: string[]; in?: string[] };
  /** What the hub has before this site's subjects, such as `"site.shop-17"`. */
  prefix?: string;
  /** Subjects that cross without the prefix. */
  shared?: string[];
  /** Tells the hub how this relay is, for `skerry fleet`. It needs `name`. Default false. */
  status?: boolean;
  /** A link that drops everything is given up within this time. Default 60 s. */
  timeout?: Duration;
  /** Live output that may wait for the link, before more is dropped. Default 16 MiB. */
  maxPending?: Size;
  /** The largest message to send, if the hub's account takes less than its server announces. */
  maxPayload?: Size;
}

const WAYS_TO_LOG_IN = ["token", "user", "nkeySeed", "credsFile"] as const;
const BOTH = "give both a user and a password, or none";

const url = v.pipe(
  text,
  v.check(
    (value) => parseHubUrl(value) !== undefined,
    'give a URL such as "nats-leaf://user:password@hub:7422", with the password percent-encoded',
  ),
  v.transform((value) => parseHubUrl(value)!),
  v.check(({ login }) => !login?.user === !login?.password, BOTH),
);

const prefix = v.pipe(
  text,
  v.check(isLiteralSubject, 'give a subject such as "site.shop-17", with no wildcard or last dot'),
  v.maxLength(256, "it may have 256 characters at most"),
  v.check(
    (value) => !/^(\$|_(INBOX|R_|GR_)(\.|$))/.test(value),
    "inboxes and subjects with $ cross unchanged, so it cannot begin as they do",
  ),
);

const eachWay = section({ out: v.optional(filters), in: v.optional(filters) });
const bothWays = v.pipe(filters, v.transform((list) => ({ out: list, in: list })));
const directions = v.lazy((input) => isObject(input) ? eachWay : bothWays);

const tlsSection = v.pipe(
  section({
    caFile: v.optional(text),
    certFile: v.optional(text),
    keyFile: v.optional(text),
    first: v.optional(flag, false),
  }),
  v.check(({ certFile, keyFile }) => !certFile === !keyFile, "give both certFile and keyFile"),
);
const tlsFlag = v.pipe(flag, v.transform((on) => on ? v.parse(tlsSection, {}) : undefined));

export const uplinkSchema = v.pipe(
  section({
    urls: v.pipe(
      v.array(url, 'give a list of URLs, such as ["nats-leaf://hub:7422"]'),
      v.minLength(1, "give at least one URL"),
    ),
    discover: v.optional(flag, false),
    token: v.optional(text),
    user: v.optional(text),
    password: v.optional(text),
    nkeySeed: v.optional(
      v.pipe(
        text,
        v.check(isUserSeed, "give a user's nkey seed: 58 characters that start with SU"),
      ),
    ),
    credsFile: v.optional(text),
    tls: v.optional(v.lazy((input) => isObject(input) ? tlsSection : tlsFlag)),
    allow: v.optional(directions),
    deny: v.optional(directions),
    prefix: v.optional(prefix),
    shared: v.optional(filters),
    status: v.optional(flag, false),
    timeout: v.optional(duration(100), "60s"),
    maxPending: v.optional(size(1024), "16MiB"),
    maxPayload: v.optional(size(1, 64 << 20), "64MiB"),
  }),
  v.check(({ user, password }) => !user === !password, BOTH),
  v.check(({ prefix, shared }) => !!prefix || !shared?.length, "shared needs a prefix"),
  v.check(
    ({ prefix, shared = [] }) => !shared.some((filter) => overlaps(filter, `${prefix}.>`)),
    "a filter in shared overlaps the prefix, so a subject would have two meanings",
  ),
  v.check((options) => {
    const logins: (Login | undefined)[] = [options, ...options.urls.map(({ login }) => login)];
    return WAYS_TO_LOG_IN.filter((key) => logins.some((login) => login?.[key])).length <= 1;
  }, "give one way to log in: a token, a user and a password, an nkeySeed, or a credsFile"),
  v.check(
    ({ urls, tls }) => !tls || urls.every(({ scheme }) => scheme !== "ws"),
    "ws:// is not encrypted. Use wss://, or leave tls out",
  ),
);
