import { describe } from "../protocol/errors.ts";
import { prepareEntrances } from "./entrances.ts";
import { OptionError, type Settings } from "./options/options.ts";

/** Reads and checks each file that the options name. It opens no port and writes nothing. */
export async function checkFiles(settings: Settings): Promise<void> {
  await prepareEntrances(settings);
  const { credsFile, tls } = settings.uplink ?? {};
  const caFile = tls && "caFile" in tls ? tls.caFile : undefined;
  if (!credsFile && !caFile) return;
  const { readCaCertificates, readCreds } = await import("../uplink/link/credentials.ts");
  if (credsFile) await readCreds(credsFile).catch(blame(["uplink", "credsFile"]));
  if (caFile) await readCaCertificates(caFile).catch(blame(["uplink", "tls", "caFile"]));
}

/** The uplink names the option in its message, but only an OptionError can be traced to a line. */
function blame(path: string[]): (error: unknown) => never {
  return (error) => {
    throw new OptionError(path, describe(error).replace(`Option ${path.join(".")}: `, ""));
  };
}
