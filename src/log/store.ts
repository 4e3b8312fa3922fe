import { join } from "node:path";
import type { Logger } from "../core/logger.ts";
import { describe, RelayError } from "../core/message/errors.ts";
import { printable } from "../core/message/text.ts";
import { type Clock, systemClock } from "../io/storage/clock.ts";
import { Directory } from "../io/storage/directory.ts";
import { type Disk, realDisk, unlessMissing } from "../io/storage/disk.ts";
import { LogContext } from "./context.ts";
import { Folder } from "./folder.ts";
import { LogStorage } from "./log.ts";
import { recover, type Survey, survey } from "./recovery.ts";
import type { LogSettings } from "./types.ts";

const LOG_NAME = /^[\w-]{1,128}$/;

interface StoreOptions {
  logger: Logger;
  disk?: Disk;
  clock?: Clock;
  /** The logs that are about to be added. */
  coming?: readonly string[];
}

type SettingsByName = Readonly<Record<string, LogSettings>>;

export interface Store {
  readonly logs: ReadonlyMap<string, LogStorage>;
  /** Opens or creates more logs. Disposing of `undo` closes them, and deletes those that were new. */
  add(settings: SettingsByName, undo: AsyncDisposableStack): Promise<void>;
  /** Commits what is pending, which watchers still hear of, and unlocks the directory. */
  close(): Promise<void>;
}

/** Locks `dataDir`, and opens or creates each log in it. Other logs there are left alone. */
export async function openStore(
  dataDir: string,
  settings: SettingsByName,
  { logger, disk = realDisk, clock = systemClock, coming = [] }: StoreOptions,
): Promise<Store> {
  const names = Object.keys(settings), logs = new Map<string, LogStorage>();
  checkNames(names);
  let unlock: (() => void) | undefined, closed: Promise<void> | undefined;
  const close = (): Promise<void> =>
    closed ??= Promise.all([...logs.values()].map((log) => log.close())).then(() => unlock?.());

  async function open(settings: SettingsByName, undo?: AsyncDisposableStack): Promise<void> {
    // All are looked at before any is repaired, so that a refusal leaves every file as it was.
    const surveyed = [];
    for (const name of Object.keys(settings)) {
      const folder = new Folder(disk, join(dataDir, "logs", name));
      surveyed.push({ name, folder, found: await survey(folder) });
    }
    for (const { name, folder, found } of surveyed) {
      if (found.names.length === 0) undo?.defer(() => deleteFolder(folder).catch(() => {}));
      const log = await openLog(name, folder, settings[name], { logger, clock }, found);
      logs.set(name, log);
      undo?.defer(() => log.close().finally(() => logs.delete(name)));
    }
  }

  async function add(settings: SettingsByName, undo: AsyncDisposableStack): Promise<void> {
    checkNames([...logs.keys(), ...Object.keys(settings)]);
    await open(settings, undo).catch((cause) => Promise.reject(failure(dataDir, cause)));
  }

  try {
    unlock = await new Directory(disk, dataDir).lock();
    if (!unlock) {
      throw new RelayError(
        "storage_failed",
        `The data directory ${dataDir} is in use by another relay: stop that one, or use another`,
      );
    }
    await open(settings);
    await reportUnnamed(join(dataDir, "logs"), [...names, ...coming], disk, logger);
    return { logs, add, close };
  } catch (cause) {
    await close();
    throw failure(dataDir, cause);
  }
}

function failure(dataDir: string, cause: unknown): RelayError {
  return cause instanceof RelayError ? cause : new RelayError(
    "storage_failed",
    `Cannot open the data directory ${dataDir}: check that it is writable and has room ` +
      `(${describe(cause)})`,
    { cause },
  );
}

async function deleteFolder(folder: Folder): Promise<void> {
  for (const name of await folder.disk.list(folder.path)) await folder.remove(name);
  await folder.disk.remove(folder.path);
}

/** Opens or creates one log, in a directory that the caller has locked. */
export async function openLog(
  name: string,
  folder: Folder,
  settings: LogSettings,
  surroundings: { logger: Logger; clock: Clock },
  found?: Survey,
): Promise<LogStorage> {
  found ??= await survey(folder);
  const context = new LogContext(name, folder, found.identity, settings, surroundings);
  const log = new LogStorage(context, await recover(context, found));
  await log.start();
  return log;
}

/** A log that was renamed in the options may still hold a backlog. */
async function reportUnnamed(
  path: string,
  names: readonly string[],
  disk: Disk,
  logger: Logger,
): Promise<void> {
  const named = new Set(names.map((name) => name.toLowerCase()));
  const found = await unlessMissing(disk.list(path)) ?? [];
  const unnamed = found.filter((name) => LOG_NAME.test(name) && !named.has(name.toLowerCase()));
  if (unnamed.length === 0) return;
  const remedy = "name them again, or delete their folders";
  logger.warn(`The options leave out stored logs, so nothing reads or forwards them: ${remedy}`, {
    logs: unnamed.join(", "),
    folder: path,
  });
}

/** A name becomes a directory, on file systems that may not tell capitals from small letters. */
function checkNames(names: readonly string[]): void {
  const seen = new Set<string>();
  for (const name of names) {
    if (!LOG_NAME.test(name) || seen.has(name.toLowerCase())) {
      throw new RelayError(
        "invalid_options",
        `Invalid log name "${printable(name)}": use letters, digits, _ and -, ` +
          "and let names differ in more than case",
      );
    }
    seen.add(name.toLowerCase());
  }
}
