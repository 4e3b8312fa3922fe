import type { Settings } from "./options/schema.ts";
import { prepareTransports } from "./transports.ts";

/** Reads and checks each file that the options name. It opens no port and writes nothing. */
export async function checkFiles(settings: Settings): Promise<void> {
  await prepareTransports(settings);
  if (settings.uplink) await (await import("./certificates.ts")).checkUplinkFiles(settings);
}
