// Divides `limits.memory` among all that can grow. docs/reference/memory.md has the figures.
import type { Shares } from "../../core/broker/settings.ts";
import type { LogFields } from "../../core/logger.ts";
import type { RelayOptions, Settings } from "./schema.ts";

const KIB = 1 << 10, MIB = 1 << 20;
/** The young generation, compiled code, and whatever the collector has yet to find. */
const GARBAGE_BYTES = 40 * MIB;
/** The rest of what is shared out is lost to gaps between the blocks in use. */
const USABLE = 0.6;
const CONNECTION_BYTES = 32 * KIB, SECURE_CONNECTION_BYTES = 64 * KIB;
const ID_BYTES = 160, SERIES_BYTES = 300, WINDOW_BYTES = 60;

/** Something that gets between `least` and `most` bytes, and more than `least` by its weight. */
interface Claim {
  readonly name: string;
  readonly weight: number;
  readonly least: number;
  readonly most: number;
  grant?(bytes: number): void;
}

/**
 * Lowers the defaults in `settings` until all fits. What `given` sets is kept. If even the least of
 * everything is too much, it changes nothing and gives the sum.
 */
export function planMemory(settings: Settings, given: RelayOptions): string | undefined {
  const claims = [...fixedClaims(settings), ...clientClaims(settings, given)]
    .concat(
      serviceClaims(settings, given),
      jetstreamClaims(settings, given),
      mqttClaims(settings, given),
      monitorClaims(settings),
    );
  const sum = (key: "least" | "weight", some: Claim[] = claims): number =>
    some.reduce((sum, claim) => sum + claim[key], 0);
  let spare = settings.limits.memory! - sum("least"), weights = sum("weight");
  if (spare < 0) {
    const terms = claims.filter(({ least }) => least > 0)
      .map(({ name, least }) => `${name} ${(least / MIB).toFixed(1)}`);
    return `these options need ${Math.ceil(sum("least") / MIB)}MiB: ${terms.join(" + ")}`;
  }
  spare *= USABLE;
  // Without JetStream, only `last` indexes a log, and a budget that was enough must stay so.
  const forLast = { readCacheBytes: MIB, bookkeepingBytes: 8 * MIB };
  if (!settings.jetstream) Object.assign(settings.limits.shares, forLast);
  // Those that are soonest satisfied go first, and leave the rest of their shares to the others.
  const appetite = ({ most, least, weight }: Claim): number => weight && (most - least) / weight;
  for (const claim of claims.toSorted((a, b) => appetite(a) - appetite(b))) {
    const { least, most, weight } = claim;
    const extra = weight && Math.floor(Math.min(most - least, spare * weight / weights));
    claim.grant?.(least + extra);
    spare -= extra;
    weights -= weight;
  }
}

/** The options that `planMemory` may have lowered. */
export function plannedLimits(
  { limits, logs = {}, jetstream, mqtt, uplink, rollups }: Settings,
): LogFields {
  const { maxConnections, maxPending, maxTotalPending } = limits;
  return {
    maxConnections,
    maxPending,
    maxTotalPending,
    duplicateIds: Object.values(logs).map((log) => log.duplicateIds).join() || undefined,
    jetstreamMaxMemory: jetstream?.maxMemory,
    jetstreamBookkeeping: jetstream && limits.shares.bookkeepingBytes,
    mqttMaxQueuedBytes: mqtt?.maxQueuedBytes,
    mqttMaxRetainedBytes: mqtt?.maxRetainedBytes,
    maxSeries: rollups?.map((rule) => rule.maxSeries).join(),
    uplinkMaxPending: uplink?.maxPending,
  };
}

function fixedClaims(settings: Settings): Claim[] {
  const { tls, websocket, mqtt, rest, monitor, logs, jetstream, uplink, rollups, auth } = settings;
  const code = {
    "the runtime": 54,
    "TLS and WebSocket": (tls || websocket || mqtt?.tls || rest?.tls) && 6,
    MQTT: mqtt && 2,
    HTTP: rest && 4,
    "the monitor": monitor && 4,
    "the logs' code": (logs || jetstream || (mqtt && settings.dataDir)) && 4,
    "JetStream's code": jetstream && 4,
    "the uplink's code": uplink && 4,
    "the rollups' code": rollups && 1,
    "the bcrypt worker": auth?.some(({ password }) => password?.startsWith("$2")) && 16,
    garbage: GARBAGE_BYTES / MIB,
  };
  return Object.entries(code).flatMap(([name, size]) =>
    size ? [{ name, weight: 0, least: size * MIB, most: size * MIB }] : []
  );
}

function clientClaims(settings: Settings, given: RelayOptions): Claim[] {
  const { limits, tls, websocket, mqtt, rest } = settings;
  const { maxPayload, maxPending, shares } = limits, hasPending = !!given.limits?.maxPending;
  const output = option("limits.maxTotalPending", limits, "maxTotalPending", given.limits, {
    weight: 30,
    least: Math.max(4 * maxPayload, hasPending ? maxPending : 2 * MIB),
  });
  return [
    {
      ...output,
      grant(bytes: number): void {
        output.grant?.(bytes);
        if (hasPending) return;
        limits.maxPending = Math.min(maxPending, Math.max(2 * maxPayload, bytes >> 1));
      },
    },
    option("limits.maxConnections", limits, "maxConnections", given.limits, {
      weight: 25,
      least: 32,
      bytesEach: tls || websocket || mqtt?.tls || rest ? SECURE_CONNECTION_BYTES : CONNECTION_BYTES,
    }),
    share("partial input", shares, "inputBytes", 8, 2 * maxPayload),
    share("opened batches", shares, "batchBytes", 2, 2 * MIB),
    share("read buffers", shares, "readBytes", 4, MIB / 2),
    share("subscriptions", shares, "subscriptionBytes", 10, MIB / 2),
    share("routes", shares, "routeBytes", 5, MIB / 2),
  ];
}

function serviceClaims({ limits, logs, uplink, rollups }: Settings, given: RelayOptions): Claim[] {
  const { maxPayload, shares } = limits, count = Object.keys(logs ?? {}).length;
  const claims: Claim[] = [];
  if (count > 0) {
    // Each log has one buffer on its way to the disk and one that gathers, and they grow by doubling.
    const cost = (backlogBytes: number): number => 3 * count * (backlogBytes + maxPayload);
    claims.push({
      name: "the logs' buffers",
      weight: 8,
      least: cost(256 * KIB),
      most: cost(shares.logBacklogBytes),
      grant: (bytes) => shares.logBacklogBytes = Math.floor(bytes / 3 / count) - maxPayload,
    });
  }
  if (Object.values(logs ?? {}).some(({ compact }) => compact)) {
    claims.push(share("compaction", shares, "compactionBytes", 5, MIB / 2));
  }
  for (const [name, log] of Object.entries(logs ?? {})) {
    const terms = { weight: 10 / count, least: 2000, bytesEach: ID_BYTES };
    claims.push(option(`logs.${name}.duplicateIds`, log, "duplicateIds", given.logs![name], terms));
  }
  for (const [i, rule] of rollups?.entries() ?? []) {
    const bytesEach = SERIES_BYTES + WINDOW_BYTES * rule.windows.length;
    const terms = { weight: 10 / rollups!.length, least: 1000, bytesEach };
    claims.push(option(`rollups.${i}.maxSeries`, rule, "maxSeries", given.rollups![i], terms));
  }
  if (uplink) {
    const terms = { weight: 8, least: 2 * maxPayload };
    claims.push(option("uplink.maxPending", uplink, "maxPending", given.uplink, terms));
  }
  return claims;
}

function jetstreamClaims({ limits, jetstream }: Settings, given: RelayOptions): Claim[] {
  const { maxPayload, shares } = limits;
  if (!jetstream) return [];
  const options = typeof given.jetstream === "object" ? given.jetstream : undefined;
  return [
    {
      name: "the streams' buffers",
      weight: 4,
      least: 3 * (256 * KIB + maxPayload),
      most: 3 * (shares.logBacklogBytes + maxPayload),
      grant: (bytes) =>
        shares.logBacklogBytes = Math.min(
          shares.logBacklogBytes,
          Math.floor(bytes / 3) - maxPayload,
        ),
    },
    share("the streams' cache", shares, "readCacheBytes", 8, 2 * MIB),
    share("JetStream's bookkeeping", shares, "bookkeepingBytes", 40, 2 * MIB),
    // Their files grow by doubling, and keep what was removed until half of one is.
    option("jetstream.maxMemory", jetstream, "maxMemory", options, {
      weight: 15,
      least: MIB / 2,
      bytesEach: jetstream.inMemory ? 6 : 3,
    }),
  ];
}

function mqttClaims({ mqtt }: Settings, given: RelayOptions): Claim[] {
  // The journal's buffers and the collector's copies need as much again.
  const terms = { weight: 20, least: MIB / 2, bytesEach: 2 };
  return (["maxQueuedBytes", "maxRetainedBytes"] as const)
    .flatMap((key) => mqtt ? option(`mqtt.${key}`, mqtt, key, given.mqtt, terms) : []);
}

function monitorClaims({ monitor, limits: { shares } }: Settings): Claim[] {
  if (!monitor) return [];
  const used = monitor.payloads ? 1 : 1 / 2;
  // It has no least, since no message depends on it, and a budget that was enough must stay so.
  return [{
    name: "the monitor's subjects",
    weight: 10 * used,
    least: 0,
    most: shares.subjectBytes * used,
    grant: (bytes) => shares.subjectBytes = bytes / used,
  }];
}

function share(
  name: string,
  shares: Shares,
  key: keyof Shares,
  weight: number,
  least: number,
): Claim {
  const most = Math.max(least, shares[key]);
  return { name, weight, least, most, grant: (bytes) => shares[key] = bytes };
}

/** An option whose default gives way. `least` is in the option's own unit. */
function option<Key extends string>(
  name: string,
  section: Record<NoInfer<Key>, number>,
  key: Key,
  given: Partial<Record<NoInfer<Key>, unknown>> | undefined,
  { weight, least, bytesEach = 1 }: { weight: number; least: number; bytesEach?: number },
): Claim {
  const most = section[key] * bytesEach;
  if (given?.[key] !== undefined) return { name, weight: 0, least: most, most };
  const grant = (bytes: number): number => section[key] = Math.floor(bytes / bytesEach);
  return { name, weight, least: Math.min(least * bytesEach, most), most, grant };
}
