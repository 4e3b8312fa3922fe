import { levelOf, problemsOf } from "../monitor/health.ts";
import { backlogOf } from "../monitor/history.ts";
import type { Snapshot } from "../monitor/monitor.ts";
import { clip, MAX_PROBLEMS, type Status } from "./format.ts";

const sum = (values: number[]): number => values.reduce((total, each) => total + each, 0);

/** Each field is picked by name, so that nothing new in the stats can leave the site unnoticed. */
export function statusOf(snapshot: Snapshot): Status {
  const { stats } = snapshot, { uplink, jetstream, logs = {}, forward = {}, mirrors = {} } = stats;
  const problems = problemsOf(snapshot);
  const ages = Object.values(forward).map(({ oldestAgeMs }) => oldestAgeMs);
  return {
    version: snapshot.identity.version,
    health: levelOf(problems),
    problems: problems.slice(0, MAX_PROBLEMS).map(({ level, text }) => ({
      level,
      text: clip(text),
    })),
    uptimeMs: Math.round(snapshot.uptimeMs),
    backlog: backlogOf(stats),
    backlogAgeMs: Math.round(Math.max(0, ...ages)),
    mirrorLag: sum(Object.values(mirrors).map(({ lag }) => lag)),
    diskBytes: sum(Object.values(logs).map(({ diskBytes }) => diskBytes)) +
      (jetstream?.storageBytes ?? 0),
    sentBytes: uplink?.sentBytes ?? 0,
    receivedBytes: uplink?.receivedBytes ?? 0,
  };
}
