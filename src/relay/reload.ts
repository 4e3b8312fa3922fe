import type { Logger } from "../core/logger.ts";
import { OptionError } from "./options/options.ts";
import type { Settings } from "./options/schema.ts";

const RELOADABLE = ["auth", "tls", "websocket"];

/** Refuses a reload that would leave clients on the wrong terms, and names what it will not apply. */
export function checkReload(running: Settings, next: Settings, logger: Logger): void {
  if (!running.tls !== !next.tls) {
    throw new OptionError(["tls"], "turning it on or off needs a restart");
  }
  if (websocketShape(running) !== websocketShape(next)) {
    throw new OptionError(
      ["websocket"],
      "only its origins and certificates change without a restart",
    );
  }
  const options = (Object.keys({ ...running, ...next }) as (keyof Settings)[])
    .filter((key) => !RELOADABLE.includes(key))
    .filter((key) => JSON.stringify(running[key]) !== JSON.stringify(next[key]))
    .join(", ");
  if (options) logger.warn("Some changed options need a restart", { options });
}

function websocketShape({ websocket, tls }: Settings): string | undefined {
  return websocket && `${websocket.hostname} ${websocket.port} ${!(websocket.tls ?? tls)}`;
}
