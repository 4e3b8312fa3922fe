// The options of `skerry serve`: its defaults, under the config file, under the flags.
import { safeParse } from "valibot";
import type { RelayOptions } from "../../mod.ts";
import { jetstreamSchema } from "../relay/options/jetstream.ts";
import { OptionError } from "../relay/options/options.ts";
import { isObject } from "../relay/options/values.ts";

const DEFAULTS: RelayOptions = { logging: { level: "info" } };
const JETSTREAM_FOLDER = "./data";

/** Reads the file anew, and calls `use`. An error about one of the file's options gains its line. */
export async function withOptions<T>(
  fileName: string | undefined,
  flags: RelayOptions,
  use: (options: RelayOptions) => Promise<T>,
): Promise<T> {
  const file = fileName === undefined
    ? undefined
    : await (await import("./config_file.ts")).ConfigFile.read(fileName);
  const fromFile = { ...file?.options };
  // A token mixed with the file's users would be neither of the two things that were asked for.
  if (flags.auth) delete fromFile.auth;
  if (flags.jetstream && !isObject(fromFile.jetstream)) delete fromFile.jetstream;
  const options = overlay(overlay(DEFAULTS, fromFile), flags) as RelayOptions;
  if (needsFolder(options.jetstream ?? Boolean(options.mirrors?.length))) {
    options.dataDir ??= JETSTREAM_FOLDER;
  }
  try {
    return await use(options);
  } catch (error) {
    if (!file || !(error instanceof OptionError)) throw error;
    throw cameFromFlag(error.path, flags, fromFile) ? error : file.locate(error);
  }
}

function needsFolder(jetstream: unknown): boolean {
  const { output } = safeParse(jetstreamSchema, jetstream);
  return isObject(output) && !output.inMemory;
}

/** Objects merge key by key, and any other value replaces what is under it. */
function overlay(under: unknown, over: unknown): unknown {
  if (under === undefined || !isObject(over)) return over;
  // A flag for one key does not excuse a section of the wrong kind.
  if (!isObject(under)) return under;
  const merged = new Map(Object.entries(under));
  for (const [key, value] of Object.entries(over)) {
    if (value !== undefined) merged.set(key, overlay(merged.get(key), value));
  }
  return Object.fromEntries(merged);
}

function cameFromFlag(path: OptionError["path"], flags: unknown, file: unknown): boolean {
  if (flags === undefined) return false;
  if (file === undefined || !isObject(flags)) return true;
  if (path.length === 0 || !isObject(file)) return false;
  return cameFromFlag(path.slice(1), flags[path[0]], file[path[0]]);
}
