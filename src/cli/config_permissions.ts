import { FURTHER_LISTENERS } from "../relay/options/listeners.ts";
import { OptionError } from "../relay/options/options.ts";
import type { Settings } from "../relay/options/schema.ts";
import { PASSWORD_WORKER } from "../server/password_worker.ts";

/** `requestSync` may ask at a terminal, and all else waits for the answer. `querySync` never asks. */
type Method = "requestSync" | "querySync";

const WS_VARIABLES = ["WS_NO_BUFFER_UTIL", "WS_NO_UTF_8_VALIDATE"];

/**
 * Makes sure now that Deno allows what the options need. Otherwise a terminal would get
 * one question for each file of the data folder, and a refusal might show only at the first login.
 */
export function checkPermissions(settings: Settings, method: Method): void {
  const { dataDir, auth, tls, uplink } = settings;
  const grants = (descriptor: Deno.PermissionDescriptor): boolean =>
    Deno.permissions[method](descriptor).state === "granted";
  const allows = (name: "read" | "write", path: string | URL): boolean => grants({ name, path });

  if (dataDir !== undefined && !(allows("read", dataDir) && allows("write", dataDir))) {
    throw refusal(
      ["dataDir"],
      "use this folder",
      `--allow-read=${dataDir} --allow-write=${dataDir}`,
    );
  }
  const sections: [string[], unknown][] = [
    [["tls"], tls],
    ...FURTHER_LISTENERS.map((key): [string[], unknown] => [[key, "tls"], settings[key]?.tls]),
    [["uplink"], uplink],
    [["uplink", "tls"], uplink?.tls],
  ];
  for (const [path, section] of sections) {
    for (const [key, file] of Object.entries(section ?? {})) {
      if (!key.endsWith("File") || allows("read", file)) continue;
      // The value is not quoted: it may be the key itself, given by mistake.
      throw refusal([...path, key], "read this file", "--allow-read=FILE");
    }
  }
  const urls = uplink?.urls ?? [];
  const needsLoopback = uplink?.tls?.certFile && !uplink.tls.first &&
    urls.some((url) => !url.isWebSocket);
  if (needsLoopback && !grants({ name: "net", host: "127.0.0.1" })) {
    const action = "open the local port that a client certificate needs";
    throw refusal(["uplink", "tls", "certFile"], action, "--allow-net=127.0.0.1");
  }
  const mayRead = (variable: string): boolean => grants({ name: "env", variable });
  if (urls.some((url) => url.isWebSocket) && !WS_VARIABLES.every(mayRead)) {
    throw refusal(["uplink", "urls"], "load WebSocket", `--allow-env=${WS_VARIABLES.join(",")}`);
  }
  const hasHashes = auth?.some(({ password = "" }) => /^\$2[a-z]?\$\d\d\$/.test(password));
  if (hasHashes && PASSWORD_WORKER.protocol === "file:" && !allows("read", PASSWORD_WORKER)) {
    const flag = `--allow-read=${decodeURIComponent(PASSWORD_WORKER.pathname)}`;
    throw refusal(["auth"], "load the code that checks bcrypt passwords", flag);
  }
}

function refusal(path: string[], action: string, flags: string): OptionError {
  const remedy =
    `Deno may not ${action}. Start it as: deno run ${flags} …, as in docs/guides/deploy.md`;
  return new OptionError(path, remedy);
}
