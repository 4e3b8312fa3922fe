// What a reload does to the logs. It is loaded only when their options have changed.
import { describe } from "../core/message/errors.ts";
import { haveOverlap } from "./options/logs.ts";
import { isSame, OptionError } from "./options/options.ts";
import type { Settings } from "./options/schema.ts";
import type { NamedLog } from "./parts/logs.ts";
import type { PartContext } from "./parts/part.ts";
import type { Parts } from "./parts/parts.ts";

interface LogChanges {
  readonly added: readonly NamedLog[];
  /** With their new limits, and all else as it was. */
  readonly changed: readonly NamedLog[];
}

/** Applies what needs no restart, and notes it in the context's settings. It does all or nothing. */
export function changeLogs(context: PartContext, parts: Parts, next: Settings): Promise<void> {
  const { settings: running } = context;
  // Logs in another folder are other logs, and their limits must not drop what is in this one.
  const wanted = running.dataDir === next.dataDir ? Object.entries(next.logs ?? {}) : [];
  const changes = {
    added: wanted.filter((log) => canAdd(log, running, next)),
    changed: wanted.flatMap((log) => withNewLimits(log, running)),
  };
  const run = (): Promise<void> => apply(context, parts, changes);
  // Or a client could give a stream the name of a log that is being opened.
  return parts.jetstream?.catalog.inTurn(run) ?? run();
}

function canAdd([name, log]: NamedLog, running: Settings, next: Settings): boolean {
  const others = Object.entries(running.logs ?? {});
  if (others.some(([other]) => other.toLowerCase() === name.toLowerCase())) return false;
  // A budget is divided at the start, and keeps nothing back for another log.
  if (running.limits.memory) return false;
  if (!log.forward) return true;
  // Its messages must not go to the old hub, or under the old name, or twice.
  return isSame([running.name, running.uplink], [next.name, next.uplink]) &&
    !others.some(([, other]) => other.forward && haveOverlap(other.subjects, log.subjects));
}

function withNewLimits([name, log]: NamedLog, { logs = {}, limits }: Settings): NamedLog[] {
  const old = Object.hasOwn(logs, name) ? logs[name] : undefined;
  // Without `forward`, `whenFull` has another default, which would drop what the hub is still owed.
  if (!old || !old.forward !== !log.forward) return [];
  const limited = { ...log, subjects: old.subjects, compact: old.compact };
  if (old.forward) limited.forward = old.forward;
  if (limits.memory) limited.duplicateIds = old.duplicateIds;
  return isSame(limited, old) ? [] : [[name, limited]];
}

async function apply(context: PartContext, parts: Parts, changes: LogChanges): Promise<void> {
  const { settings, logger } = context, { added, changed } = changes, all = [...added, ...changed];
  if (all.length === 0) return;
  const catalog = parts.jetstream?.catalog;
  const streams = catalog && await import("./parts/jetstream.ts");
  const beginnings = added.length > 0 ? await prepare(context, parts, added) : [];

  // Nothing fails or waits from here on, so no message finds a log that is half there.
  const logs = parts.logs!;
  settings.logs = { ...settings.logs, ...Object.fromEntries(all) };
  for (const log of added) logs.serve(log);
  for (const begin of beginnings) begin();
  const tidied = all.map((log) => logs.setLimits(log));
  const listed = logs.service.logs.filter((log) => all.some(([name]) => name === log.name))
    .map((log) =>
      catalog?.putFixed(streams!.asStream(log, settings)).catch((error) =>
        logger.error("A stream could not be read", { stream: log.name, error: describe(error) })
      )
    );
  for (const [log] of added) logger.info("Added a log", { log });
  for (const [log] of changed) logger.info("Changed the limits of a log", { log });
  await Promise.all([...tidied, ...listed]);
}

/** Does all that can fail. It gives the functions that begin to forward. */
async function prepare(
  context: PartContext,
  parts: Parts,
  added: readonly NamedLog[],
): Promise<(() => void)[]> {
  for (const [name] of added) {
    if (!parts.jetstream?.catalog.configOf(name)) continue;
    throw new OptionError(["logs", name], "a stream has that name. Give the log another");
  }
  await using undo = new AsyncDisposableStack();
  if (!parts.logs) undo.adopt(await parts.addLogs(context), () => parts.remove("logs"));
  await parts.logs!.open(added, undo);
  const beginnings = [];
  for (const log of added.filter(([, { forward }]) => forward)) {
    if (!parts.forward) undo.adopt(await parts.addForward(context), () => parts.remove("forward"));
    beginnings.push(await parts.forward!.prepare(log));
  }
  undo.move();
  return beginnings;
}
