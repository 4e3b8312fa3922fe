import type { Level } from "./catalogue.ts";
import { bytes, count, span } from "./format.ts";
import type { FullLog } from "./full_logs.ts";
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
export function problemsOf(snapshot: Snapshot): Problem[] {
  const { stats, drops, laggingClients, now, pace, fullLogs } = snapshot;
  const problems: Problem[] = [], { uplink, logs = {}, forward = {} } = stats;
  const add = (level: Problem["level"], text: string, remote = false): void =>
    void problems.push({ level, text, remote });

  if (uplink?.state === "down") {
    const causes = causesOf(uplink.addressErrors);
    add("error", `The uplink has been down for ${span(now - uplink.since)}: ${causes}`, true);
  }
  for (const [name, { stalledMs }] of pace.logs) {
    if (stalledMs === undefined) continue;
    const silence = `has confirmed nothing of log "${name}" for ${span(stalledMs)}`;
    add("warning", `The hub at ${uplink?.address} ${silence}. It or the link may be stuck`, true);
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
  if (stats.mqtt?.diskError) {
    add("error", `MQTT cannot store sessions and retained messages: ${stats.mqtt.diskError}`);
  }
  if (laggingClients > 0) add("warning", `Clients that are falling behind: ${laggingClients}`);
  for (const drop of drops) {
    const level = dropLevel(drop);
    const full = drop.metric === "skerry_log_refused_total" && fullLogs.get(drop.log!);
    if (full) add(level === "ok" ? "warning" : level, fullText(drop, full));
    if (full || level === "ok") continue;
    const when = `the last ${span(drop.grewMsAgo!)} ago`;
    add(level, `${drop.part}: ${drop.meaning} (${count(drop.value)} in all, ${when})`);
  }
  return problems.sort((a, b) => Number(b.level === "error") - Number(a.level === "error"));
}

/** Addresses that fail alike share one sentence. */
function causesOf(errors: Record<string, string>): string {
  const alike = Map.groupBy(Object.keys(errors), (address) => errors[address]);
  return [...alike].map(([cause, addresses]) => `${cause} (${addresses.join(", ")})`).join("; ");
}

function fullText({ part, value }: Drop, { maxBytes, isForwarded }: FullLog): string {
  const remedy = isForwarded
    ? "It has room again once the hub takes its backlog. To hold more, raise its maxBytes"
    : 'Raise its maxBytes, or set its whenFull to "drop"';
  return `${part} is full at ${bytes(maxBytes)}, and has turned away ${count(value)}. ${remedy}`;
}

export function levelOf(problems: Problem[]): Level {
  return problems[0]?.level ?? "ok";
}
