import { prepareEntrances } from "./entrances.ts";
import type { Settings } from "./options/options.ts";

/** Reads and checks each file that the options name. It opens no port and writes nothing. */
export async function checkFiles(settings: Settings): Promise<void> {
  await prepareEntrances(settings);
  if (settings.uplink) await (await import("./certificates.ts")).checkUplinkFiles(settings);
}
