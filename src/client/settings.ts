// Checks the options of `connect`, and those of single calls.
import { RelayError } from "../core/message/errors.ts";
import { printable } from "../core/message/text.ts";
import { meantKey } from "../core/spelling.ts";
import { isUserSeed } from "../protocols/nats/wire/nkey.ts";
import type { ClientTlsOptions, ConnectOptions } from "./types.ts";

/** The longest delay that a timer can hold. */
const MAX_DELAY_MS = 2 ** 31 - 1;

const DEFAULTS = {
  echo: true,
  connectTimeoutMs: 5000,
  reconnect: true,
  maxReconnectAttempts: Infinity,
  reconnectDelayMs: 50,
  maxReconnectDelayMs: 2000,
  pingIntervalMs: 15_000,
  maxPingsOut: 2,
  maxPendingBytes: 32 << 20,
  closeTimeoutMs: 5000,
  onStatus: (() => {}) as NonNullable<ConnectOptions["onStatus"]>,
  onError: (error: RelayError): void => console.error(error),
};

const TEXT_OPTIONS = ["name", "token", "user", "password", "nkeySeed", "credsFile"];
const TLS_TYPES = new Map(
  Object.entries({ caFile: "string", certFile: "string", keyFile: "string", first: "boolean" }),
);

export type Settings = ConnectOptions & typeof DEFAULTS;

export function toSettings(options: ConnectOptions): Settings {
  const settings: Record<string, unknown> = { ...DEFAULTS };
  const known = [...TEXT_OPTIONS, "tls", ...Object.keys(DEFAULTS)];
  for (const [key, value] of Object.entries(options)) {
    if (!known.includes(key)) {
      const meant = meantKey(key, known);
      const remedy = meant ? `did you mean "${meant}"?` : `use one of ${known.join(", ")}`;
      throw invalidOption(key, remedy);
    }
    if (value === undefined) continue;
    if (key === "tls") {
      settings.tls = checkTls(value);
      continue;
    }
    const type: string = TEXT_OPTIONS.includes(key) ? "string" : typeof settings[key];
    const actual: string = typeof value;
    if (actual !== type) throw invalidOption(key, `give a ${type}`);
    if (key.endsWith("Ms")) checkDelay(key, value);
    else if (type === "number") checkCount(key, value);
    settings[key] = value;
  }
  if (options.nkeySeed !== undefined && !isUserSeed(options.nkeySeed)) {
    throw invalidOption("nkeySeed", "give a user's seed, which starts with SU");
  }
  if (options.nkeySeed !== undefined && options.credsFile !== undefined) {
    throw invalidOption("credsFile", "it holds a seed of its own, so leave nkeySeed out");
  }
  return settings as unknown as Settings;
}

function checkTls(tls: ClientTlsOptions): ClientTlsOptions {
  const remedy = `give an object with any of ${[...TLS_TYPES.keys()].join(", ")}`;
  if (typeof tls !== "object" || tls === null) throw invalidOption("tls", remedy);
  for (const [key, value] of Object.entries(tls)) {
    const type = TLS_TYPES.get(key), actual: string = typeof value;
    if (!type) throw invalidOption(`tls.${key}`, remedy);
    if (value !== undefined && actual !== type) throw invalidOption(`tls.${key}`, `give a ${type}`);
  }
  if (!tls.certFile !== !tls.keyFile) throw invalidOption("tls", "give both certFile and keyFile");
  return { ...tls };
}

export function checkDelay(key: string, ms: number): number {
  if (typeof ms === "number" && ms > 0 && ms <= MAX_DELAY_MS) return ms;
  throw invalidOption(key, `give milliseconds above 0 and up to ${MAX_DELAY_MS}`);
}

export function checkCount(key: string, count: number): number {
  if (count === Infinity || (Number.isSafeInteger(count) && count > 0)) return count;
  throw invalidOption(key, "give a whole number above 0");
}

export function checkFunction<F>(key: string, value: F, remedy: string = "give a function"): F {
  if (typeof value === "function") return value;
  throw invalidOption(key, remedy);
}

export function invalidOption(key: string, remedy: string): RelayError {
  return new RelayError("invalid_options", `Invalid option "${printable(key)}": ${remedy}`);
}
