// A site as the fleet lists it, from a status that is not trusted.
import * as v from "valibot";
import { utf8Decoder } from "../../core/message/text.ts";
import {
  clip,
  FORMAT,
  MAX_PROBLEMS,
  MAX_STATUS_BYTES,
  SITE_PREFIX,
  type Status,
} from "../../services/status/format.ts";

const MAX_VERSION_LENGTH = 32;

/** An item of `skerry fleet --json`. The status of a site that is offline is its last one. */
export interface Site extends Partial<Status> {
  name: string;
  online: boolean;
  /** In ISO 8601. */
  lastSeen: string;
  stopped: boolean;
  health: Status["health"];
  problems: Status["problems"];
}

const amount = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
const statusSchema = v.object({
  v: v.literal(FORMAT),
  version: v.pipe(v.string(), v.transform((text) => clip(text, MAX_VERSION_LENGTH))),
  health: v.picklist(["ok", "warning", "error"]),
  problems: v.pipe(
    v.array(v.object({
      level: v.picklist(["warning", "error"]),
      text: v.pipe(v.string(), v.transform((text) => clip(text))),
    })),
    v.transform((problems) => problems.slice(0, MAX_PROBLEMS)),
  ),
  uptimeMs: amount,
  backlog: amount,
  backlogAgeMs: amount,
  mirrorLag: amount,
  diskBytes: amount,
  sentBytes: amount,
  receivedBytes: amount,
  stopped: v.optional(v.boolean(), false),
});

export function isSiteName(name: string): boolean {
  return /^[\w-]{1,64}$/.test(name);
}

/** The subject names the site, and the status does not, since only the subject is permitted. */
export function nameIn(subject: string): string | undefined {
  const name = subject.slice(SITE_PREFIX.length);
  return isSiteName(name) ? name : undefined;
}

/** `isLive` tells a status that has just come from one that the hub had kept. */
export function readSite(name: string, data: Uint8Array, seen: Date, isLive: boolean): Site {
  const status = readStatus(data);
  return { name, online: isLive && !status.stopped, lastSeen: seen.toISOString(), ...status };
}

function readStatus(data: Uint8Array): Omit<Site, "name" | "online" | "lastSeen"> {
  const unreadable = (why: string): ReturnType<typeof readStatus> => ({
    health: "warning",
    problems: [{ level: "warning", text: `Its status cannot be read: ${why}` }],
    stopped: false,
  });
  if (data.length > MAX_STATUS_BYTES) return unreadable(`it is over ${MAX_STATUS_BYTES} bytes`);
  let json: unknown;
  try {
    json = JSON.parse(utf8Decoder.decode(data));
  } catch {
    return unreadable("it is not JSON");
  }
  const result = v.safeParse(statusSchema, json, { abortEarly: true });
  if (result.success) {
    const { v: _format, ...status } = result.output;
    return status;
  }
  const field = v.getDotPath(result.issues[0]) ?? "v";
  return unreadable(
    field === "v" ? "its format is unknown. Upgrade skerry fleet" : `"${field}" is wrong`,
  );
}

const RANKS = { error: 1, warning: 2, ok: 3 };
const rankOf = ({ online, health }: Site): number => online ? RANKS[health] : 0;
const compare = (a: string, b: string): number => Number(a > b) - Number(a < b);

/** Of those that are offline, the one that has been silent longest is the worst. */
export function worstFirst(a: Site, b: Site): number {
  // Whole minutes, or healthy sites would change places at each look.
  const waited = ({ backlogAgeMs = 0 }: Site): number => Math.floor(backlogAgeMs / 60_000);
  return rankOf(a) - rankOf(b) ||
    (a.online ? waited(b) - waited(a) : compare(a.lastSeen, b.lastSeen)) ||
    compare(a.name, b.name);
}
