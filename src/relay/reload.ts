import type { Logger } from "../core/logger.ts";
import { FURTHER_LISTENERS } from "./options/listeners.ts";
import { OptionError } from "./options/options.ts";
import type { Settings } from "./options/schema.ts";

const RELOADABLE = ["auth", "tls", "websocket", "rest"];

/** Refuses a reload that would leave clients on the wrong terms, and names what it will not apply. */
export function checkReload(running: Settings, next: Settings, logger: Logger): void {
  if (!running.tls !== !next.tls) {
    throw new OptionError(["tls"], "turning it on or off needs a restart");
  }
  for (const key of FURTHER_LISTENERS) {
    if (shapeOf(running, key) === shapeOf(next, key)) continue;
    const hasOrigins = "origins" in (running[key] ?? next[key]!);
    const what = hasOrigins ? "origins and certificates" : "certificates";
    throw new OptionError([key], `only its ${what} change without a restart`);
  }
  const options = (Object.keys({ ...running, ...next }) as (keyof Settings)[])
    .filter((key) => !RELOADABLE.includes(key))
    .filter((key) => lastingPart(running, key) !== lastingPart(next, key))
    .join(", ");
  if (options) logger.warn("Some changed options need a restart", { options });
}

function lastingPart(settings: Settings, key: keyof Settings): string {
  return JSON.stringify(key === "mqtt" ? { ...settings.mqtt, tls: undefined } : settings[key]);
}

function shapeOf(settings: Settings, key: typeof FURTHER_LISTENERS[number]): string | undefined {
  const listener = settings[key];
  if (listener?.port === undefined) return undefined;
  return `${listener.hostname} ${listener.port} ${!(listener.tls ?? settings.tls)}`;
}
