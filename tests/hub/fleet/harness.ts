import { assertEquals } from "../../support/assert.ts";
import { skerry, started } from "../../support/processes.ts";
import { testRelay } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";

export const ASK = "$SKERRY.STATUS.ASK", SITE = "$SKERRY.STATUS.SITE.";

/** A relay with `uplink.status`, once the hub has what it sent at link-up. */
export async function startSite(name, port, { uplink, ...options } = {}) {
  const site = await testRelay({
    name,
    uplink: { urls: [`nats-leaf://127.0.0.1:${port}`], status: true, ...uplink },
    ...options,
  });
  await until(() => site.stats().uplink.state === "up" && site.stats().uplink.rttMs !== undefined);
  return site;
}

/** Runs `skerry fleet` to its end. */
export async function fleet(url, ...args) {
  const run = skerry(["fleet", "--server", url, ...args]);
  return { code: (await run.status).code, stdout: run.stdout, stderr: run.stderr };
}

export async function listed(url, ...args) {
  const { code, stdout, stderr } = await fleet(url, "--json", ...args);
  assertEquals(code, 0, stderr);
  return JSON.parse(stdout);
}

export async function serveFleet(url, ...args) {
  const run = skerry(["fleet", "--server", url, "--http_port", "0", ...args]);
  const [, base] = await started(run, /Serving the fleet url="([^"]+)"/);
  const get = (path, headers?) => fetch(base + path, { headers });
  return Object.assign(run, {
    url: base,
    get,
    json: async (path) => (await get(path)).json(),
    text: async (path) => (await get(path)).text(),
  });
}

/** Gathers the statuses that reach the hub. */
export async function overhear(hub) {
  const heard = [];
  hub.nc.subscribe(`${SITE}*`, { callback: (_, message) => void heard.push(message.json()) });
  await hub.nc.flush();
  return heard;
}

export function statusWith(fields = {}) {
  return JSON.stringify({
    v: 1,
    version: "0.1.0",
    health: "ok",
    problems: [],
    uptimeMs: 1000,
    backlog: 0,
    backlogAgeMs: 0,
    mirrorLag: 0,
    diskBytes: 0,
    sentBytes: 0,
    receivedBytes: 0,
    ...fields,
  });
}

/** A site that is only a client of the hub, and answers with any bytes. */
export async function fakeSite(hub, name, payload) {
  hub.nc.subscribe(ASK, { callback: () => hub.nc.publish(SITE + name, payload) });
  await hub.nc.flush();
}
