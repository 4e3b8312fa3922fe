import type { Level } from "./catalogue.ts";
import { count, span } from "./format.ts";
import type { Drop, Snapshot } from "./monitor.ts";

/** How long a drop counter that has grown counts as trouble. */
const RECENT_MS = 60_000;

export interface Problem {
  level: "warning" | "error";
  text: string;
  /** Whether the cause lies with the hub or the way to it, where a restart does not help. */
  remote: boolean;
}

export function dropLevel({ drop, grewMsAgo = Infinity }: Drop): Level {
  return grewMsAgo < RECENT_MS ? drop : "ok";
}

/** What is wrong now, the errors first. An error makes the relay unhealthy, and a warning does not. */
export function problemsOf({ stats, drops, laggingClients, now }: Snapshot): Problem[] {
  const problems: Problem[] = [], { uplink, logs = {}, forward = {} } = stats;
  const add = (level: Problem["level"], text: string, remote = false): void =>
    void problems.push({ level, text, remote });

  if (uplink?.state === "down") {
    const cause = uplink.lastError ? `: ${uplink.lastError}` : "";
    add("error", `The uplink has been down for ${span(now - uplink.since)}${cause}`, true);
  }
  for (const [name, { state, problem, leaving }] of Object.entries(forward)) {
    const what = leaving === "none" ? "Nothing is forwarded from" : "The hub does not take";
    if (state === "waiting") add("error", `${what} log "${name}": ${problem}`, true);
  }
  for (const [name, { problem }] of Object.entries(stats.mirrors ?? {})) {
    if (problem) add("error", `Mirror "${name}" is not being copied: ${problem}`, true);
  }
  for (const [name, { diskError }] of Object.entries(logs)) {
    if (diskError) add("error", `Log "${name}" cannot write to its disk: ${diskError}`);
  }
  const failing = Object.entries(stats.jetstream?.streams ?? {})
    .filter(([, { storage, diskError }]) => diskError && storage !== "log");
  if (failing.length > 0) {
    const [[name, { diskError }]] = failing,
      more = failing.length > 1 ? ` and ${failing.length - 1} more` : "";
    add("error", `Stream "${name}"${more} cannot write to the disk: ${diskError}`);
  }
  if (laggingClients > 0) add("warning", `Clients that are falling behind: ${laggingClients}`);
  for (const drop of drops) {
    const level = dropLevel(drop);
    if (level === "ok") continue;
    const when = `the last ${span(drop.grewMsAgo!)} ago`;
    add(level, `${drop.part}: ${drop.meaning} (${count(drop.value)} in all, ${when})`);
  }
  return problems.sort((a, b) => Number(b.level === "error") - Number(a.level === "error"));
}

export function levelOf(problems: Problem[]): Level {
  return problems[0]?.level ?? "ok";
}
