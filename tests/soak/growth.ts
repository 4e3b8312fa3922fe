const MIB = 2 ** 20;
/** Before this many samples, a relay is still compiling code and filling its caches. */
const MIN_SAMPLES = 20;
/** The system's figure includes what the allocator keeps for later, so it is the looser. */
const ALLOWED_MIB = { heap: 4, rss: 48 };

/**
 * Compares the least memory in the second quarter of `samples` with the least in the last, since a
 * leak raises the floor and a backlog does not. Gives nothing if they are too few. Cached routes
 * count as growth, so the load must publish on few new subjects once it is under way.
 */
export function judgeMemory(samples, name, ledger) {
  if (samples.length < MIN_SAMPLES) return;
  const quarter = Math.floor(samples.length / 4);
  const parts = [samples.slice(quarter, 2 * quarter), samples.slice(-quarter)];
  // A route cache that started over would free enough to cover a leak.
  const routes = samples.map(({ cachedRoutes }) => cachedRoutes);
  const neverFell = routes.every((count, i) => i === 0 || count >= routes[i - 1]);
  ledger.expect(neverFell, `The load at ${name} overflowed the route cache`);
  const changes = Object.entries(ALLOWED_MIB).map(([key, allowed]) => {
    const [early, late] = parts.map((part) => part.reduce((a, b) => b[key] < a[key] ? b : a));
    const [from, to] = [early, late].map((sample) => (sample[key] / MIB).toFixed(1));
    const change = `${key} from ${from} to ${to} MiB`;
    const isSteady = late[key] - early[key] <= allowed * MIB;
    ledger.expect(isSteady, `Memory grew at ${name}: ${change}`);
    return change;
  });
  return `${changes.join(", ")}, routes from ${routes[quarter]} to ${routes.at(-1)}`;
}

/** What a relay holds for its clients and its link. It must be the same whenever they have gone. */
export async function holdings(site) {
  const { connections, subscriptions, pendingBytes, uplink } = await site.ask("stats");
  const { descriptors } = await site.ask("usage");
  const { state, localSubscriptions } = uplink;
  return { descriptors, connections, subscriptions, pendingBytes, state, localSubscriptions };
}

export function isBackTo({ descriptors, ...before }, after) {
  // The runtime opens a pair of sockets of its own, some time after it starts, and each of the
  // two mirrors a file to write and one to read.
  return after.descriptors <= descriptors + 6 &&
    Object.keys(before).every((key) => after[key] === before[key]);
}
