const MIB = 2 ** 20;
/** Before this many samples, a relay is still compiling code and filling its caches. */
const MIN_SAMPLES = 20;
/** The system's figure includes what the allocator keeps for later, so it is the looser. */
const ALLOWED_MIB = { heap: 4, rss: 48 };
/** The route cache fills with inboxes over many minutes. It has a limit, so that is no leak. */
const ROUTE_BYTES = 450;

/**
 * Compares the least memory in the second quarter of `samples` with the least in the last, since a
 * leak raises the floor and a backlog does not. Gives nothing if they are too few.
 */
export function judgeMemory(samples, name, ledger) {
  if (samples.length < MIN_SAMPLES) return;
  const quarter = Math.floor(samples.length / 4);
  const parts = [samples.slice(quarter, 2 * quarter), samples.slice(-quarter)];
  return Object.entries(ALLOWED_MIB).map(([key, allowed]) => {
    const [early, late] = parts.map((part) => part.reduce((a, b) => b[key] < a[key] ? b : a));
    const routes = Math.max(0, late.cachedRoutes - early.cachedRoutes);
    const [from, to] = [early, late].map((sample) => (sample[key] / MIB).toFixed(1));
    const change = `${key} from ${from} to ${to} MiB with ${routes} more routes`;
    const isSteady = late[key] - early[key] <= allowed * MIB + routes * ROUTE_BYTES;
    ledger.expect(isSteady, `Memory grew at ${name}: ${change}`);
    return change;
  }).join(", ");
}

/** What a relay holds for its clients and its link. It must be the same whenever they have gone. */
export async function holdings(site) {
  const { connections, subscriptions, pendingBytes, uplink } = await site.ask("stats");
  const { descriptors } = await site.ask("usage");
  const { state, localSubscriptions } = uplink;
  return { descriptors, connections, subscriptions, pendingBytes, state, localSubscriptions };
}

export function isBackTo({ descriptors, ...before }, after) {
  // The runtime opens a pair of sockets of its own, some time after it starts.
  return after.descriptors <= descriptors + 2 &&
    Object.keys(before).every((key) => after[key] === before[key]);
}
