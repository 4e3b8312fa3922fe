// Reads the files that options name now, so that a mistake shows at the start, not at a handshake.
import { FileError } from "../io/transport/option_file.ts";
import type { TlsFiles, TlsMaterial } from "../io/transport/pem.ts";
import { loadCreds } from "../protocols/nats/dialing/login.ts";
import { OptionError } from "./options/options.ts";
import type { Settings } from "./options/schema.ts";

/** `section` leads to the object that has the `tls` key. */
export async function loadCertificates(
  files: TlsFiles,
  side: "client" | "server",
  section: string[],
): Promise<TlsMaterial> {
  const { loadTlsFiles } = await import("../io/transport/pem.ts");
  return await loadTlsFiles(files, side).catch(blame(section));
}

/** The uplink reads them again for each attempt. */
export async function checkUplinkFiles({ uplink }: Settings): Promise<void> {
  if (!uplink) return;
  await loadCreds(uplink).catch(blame(["uplink"]));
  const { tls } = uplink;
  if (tls?.caFile || tls?.certFile) await loadCertificates(tls, "client", ["uplink"]);
}

/** Only an OptionError can be traced to a line of the config file. */
function blame(section: string[]): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof FileError)) throw error;
    throw new OptionError([...section, ...error.option.split(".")], error.remedy);
  };
}
