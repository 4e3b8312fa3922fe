import type { Connections } from "../core/broker/connections.ts";
import { RelayError } from "../core/message/errors.ts";
import type { ClientListener } from "./listeners.ts";
import { isOpenToAll } from "./options/auth.ts";
import { FURTHER_LISTENERS } from "./options/listeners.ts";
import { checkOptions, isSame, OptionError } from "./options/options.ts";
import type { RelayOptions, Settings } from "./options/schema.ts";
import type { PartContext } from "./parts/part.ts";
import type { Parts } from "./parts/parts.ts";
import { prepareTransports } from "./transports.ts";

const RELOADABLE = ["auth", "tls", "websocket", "rest", "logs"];

export type Listeners = Map<"main" | typeof FURTHER_LISTENERS[number], ClientListener>;

interface Running {
  readonly listeners: Listeners;
  readonly connections: Connections;
  readonly parts: Parts;
}

/** Applies new options to a running relay. */
export class Reloader {
  /** The `rest` option as it was last loaded, whose origins each request is checked against. */
  rest: Settings["rest"];

  readonly #context: PartContext;
  readonly #running: Running;
  /** One at a time, or an earlier call that reads its files slowly could undo a later one. */
  #last: Promise<unknown> = Promise.resolve();
  #changingLogs: Promise<void> | undefined;
  #isClosed = false;

  constructor(context: PartContext, running: Running) {
    this.#context = context;
    this.#running = running;
    this.rest = context.settings.rest;
  }

  reload(options: RelayOptions): Promise<void> {
    const applied = this.#last.then(() => this.#apply(options));
    this.#last = applied.catch(() => {});
    return applied;
  }

  /** Resolves once no log is being opened, so that the parts can close them all. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#changingLogs?.catch(() => {});
  }

  async #apply(options: RelayOptions): Promise<void> {
    const { settings, logger } = this.#context, { listeners, connections } = this.#running;
    const next = checkOptions(options);
    const transports = await prepareTransports({ ...next, limits: settings.limits });
    checkListeners(settings, next);
    // The last step that can fail.
    if (changedLogs(settings, next).length > 0) await (this.#changingLogs = this.#changeLogs(next));
    const waiting = needingRestart(settings, next).join(", ");
    if (waiting) logger.warn("Some changed options need a restart", { options: waiting });
    for (const [key, listener] of listeners) listener.transport = transports[key]!;
    this.rest = next.rest;
    await connections.setUsers(next.auth);
    warnIfOpen(listeners, next);
    logger.info("Reloaded users, permissions, certificates, origins and logs");
  }

  async #changeLogs(next: Settings): Promise<void> {
    if (this.#isClosed) throw new RelayError("closed", "The relay is closed. Start a new one");
    const { changeLogs } = await import("./log_changes.ts");
    await changeLogs(this.#context, this.#running.parts, next);
  }
}

export function warnIfOpen(listeners: Listeners, { auth }: Settings): void {
  if (isOpenToAll(auth)) listeners.forEach((listener) => listener.warnIfOpen());
}

/** Refuses a reload that would move a listener, or turn its TLS on or off. */
function checkListeners(running: Settings, next: Settings): void {
  if (!running.tls !== !next.tls) {
    throw new OptionError(["tls"], "turning it on or off needs a restart");
  }
  for (const key of FURTHER_LISTENERS) {
    if (shapeOf(running, key) === shapeOf(next, key)) continue;
    const hasOrigins = "origins" in (running[key] ?? next[key]!);
    const what = hasOrigins ? "origins and certificates" : "certificates";
    throw new OptionError([key], `only its ${what} change without a restart`);
  }
}

function needingRestart(running: Settings, next: Settings): string[] {
  const sections = (Object.keys({ ...running, ...next }) as (keyof Settings)[])
    .filter((key) => !RELOADABLE.includes(key))
    .filter((key) => !isSame(lastingPart(running, key), lastingPart(next, key)));
  return [...sections, ...changedLogs(running, next).map((name) => `logs.${name}`)];
}

function changedLogs({ logs: running = {} }: Settings, { logs: next = {} }: Settings): string[] {
  return Object.keys({ ...running, ...next }).filter((name) => !isSame(running[name], next[name]));
}

function lastingPart(settings: Settings, key: keyof Settings): unknown {
  return key === "mqtt" ? { ...settings.mqtt, tls: undefined } : settings[key];
}

function shapeOf(settings: Settings, key: typeof FURTHER_LISTENERS[number]): string | undefined {
  const listener = settings[key];
  if (listener?.port === undefined) return undefined;
  return `${listener.hostname} ${listener.port} ${!(listener.tls ?? settings.tls)}`;
}
