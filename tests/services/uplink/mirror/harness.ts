import { assertEquals } from "../../../support/assert.ts";
import { FaultProxy } from "../../../support/fault_proxy.ts";
import { tempDir } from "../../../support/processes.ts";
import { until } from "../../../support/wait.ts";
import { startSite, stockClient } from "../../jetstream/harness.ts";
import { startHub } from "../forward/hub.ts";

/** A hub with stock clients (`office`), a proxy before its leaf port, and a folder for a site. */
export async function startScene(hubOptions = {}) {
  await using stack = new AsyncDisposableStack();
  const hub = stack.use(await startHub(hubOptions)), dir = stack.use(await tempDir());
  const proxy = stack.use(new FaultProxy(hub.leafPort));
  const again = { reconnect: true, reconnectTimeWait: 50, maxReconnectAttempts: -1 };
  const office = stack.use(await stockClient(hub.url, { ...again, ...hubOptions.login }));
  const owned = stack.move();
  return {
    hub,
    office,
    proxy,
    dataDir: dir.path,
    url: `nats-leaf://127.0.0.1:${proxy.port}`,
    async start(mirrors, { uplink, ...options } = {}) {
      const site = await startSite({
        name: "shop",
        dataDir: dir.path,
        uplink: { urls: [this.url], ...uplink },
        mirrors,
        ...options,
      });
      const mirror = (name = Object.keys(site.relay.stats().mirrors)[0]) =>
        site.relay.stats().mirrors[name];
      const isIn = (state) => () =>
        Object.values(site.relay.stats().mirrors).every((each) => each.state === state);
      return Object.assign(site, {
        mirror,
        current: () => until(isIn("current"), "the mirrors to be current"),
        /** Runs `meanwhile` during an outage. */
        async without(meanwhile) {
          proxy.outage();
          await until(isIn("offline"));
          await meanwhile();
          proxy.restore();
          await this.current();
        },
      });
    },
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

/** Every message with its sequence, subject, time to the millisecond, headers and text. */
export async function dump({ jsm }, stream) {
  const found = [];
  for (let seq = 1;; seq = found.at(-1)[0] + 1) {
    const next = await jsm.streams.getMessage(stream, { seq, next_by_subj: ">" });
    if (!next) return found;
    const headers = next.header.keys().filter((key) => !key.startsWith("Nats-Expected-"));
    found.push([next.seq, next.subject, next.time.getTime(), headers, next.string()]);
  }
}

export async function assertCopied(site, office, stream, keeps = (_subject) => true) {
  const theirs = (await dump(office, stream)).filter(([, subject]) => keeps(subject));
  await until(async () => (await site.state(stream)).last_seq >= (theirs.at(-1)?.[0] ?? 0));
  assertEquals(await dump(site, stream), theirs);
}

/** What a plain subscriber hears, as "subject text". */
export async function listen({ nc }, filter) {
  const heard = [];
  nc.subscribe(filter, { callback: (_, each) => heard.push(`${each.subject} ${each.string()}`) });
  await nc.flush();
  return heard;
}

/** What a bucket's watcher sees, as "key=value" or "key OPERATION". */
export async function watch(bucket) {
  const seen = [], watcher = await bucket.watch();
  (async () => {
    for await (const { key, operation, value } of watcher) {
      seen.push(
        operation === "PUT" ? `${key}=${new TextDecoder().decode(value)}` : `${key} ${operation}`,
      );
    }
  })();
  return Object.assign(seen, { [Symbol.dispose]: () => watcher.stop() });
}

export async function inTurns(count, each, size = 500) {
  for (let from = 0; from < count; from += size) {
    await Promise.all(
      Array.from({ length: Math.min(size, count - from) }, (_, i) => each(from + i)),
    );
  }
}
