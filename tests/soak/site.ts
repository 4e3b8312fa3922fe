import { fileURLToPath } from "node:url";
import { spawn, started } from "../support/processes.ts";
import { openClient } from "./clients.ts";
import { within } from "./deadline.ts";
import { mirrorsOf } from "./mirrored.ts";

const RELAY = fileURLToPath(import.meta.resolve("./relay.ts"));

export const GUEST_TOKEN = "guest";

/** The staff's rules deny nothing that it uses, but every message must be checked against them. */
function authOf(token) {
  const rules = { deny: ["*.private.>"] }, permissions = { publish: rules, subscribe: rules };
  const guest = { token: GUEST_TOKEN, permissions: { publish: { deny: ["live.>"] } } };
  return { users: [{ user: "staff", token, permissions }, { user: "guest", ...guest }] };
}

/** Small limits, so that minutes are enough to fill, rotate and compact everything many times. */
function optionsOf({ name, dataDir, proxy, certificates, packed, token }) {
  const small = { segmentBytes: "128KiB", duplicateIds: 2000, duplicateWindow: "1h" };
  return {
    name,
    dataDir,
    hostname: "127.0.0.1",
    port: 0,
    websocket: { hostname: "127.0.0.1", port: 0 },
    tls: certificates?.server,
    auth: token && authOf(token),
    // The 2 s that auth would allow for a login is too little on a busy machine.
    limits: { maxPayload: "256KiB", maxPending: "2MiB", connectTimeout: "30s" },
    logs: {
      kept: { ...small, subjects: [`kept.${name}.>`], maxBytes: "8MiB" },
      state: { ...small, subjects: [`state.${name}.>`], compact: true, segmentBytes: "16KiB" },
      roamed: { ...small, subjects: [`roamed.${name}`], maxBytes: "8MiB" },
      sensor: { ...small, subjects: [`sensor.${name}.>`], forward: { packed } },
    },
    uplink: { urls: [`nats-leaf://127.0.0.1:${proxy.port}`] },
    mirrors: mirrorsOf(name),
    rollups: [{ subjects: [`meter.${name}.>`], windows: ["100ms", "1s"] }],
  };
}

/** A relay in a process of its own, with its data folder and a faulty link to the hub. */
export class Site {
  process = undefined;
  life = undefined;
  #faultsBegun = 0;
  #faultsEnded = 0;

  constructor(settings) {
    Object.assign(this, settings);
  }

  /** Names the present spell without a fault between the site and the hub. Null during a fault. */
  get calm() {
    return this.#faultsBegun === this.#faultsEnded ? this.#faultsBegun : null;
  }

  /** Notes that a fault begins, and gives a function that notes its end. Faults may overlap. */
  disturb() {
    this.#faultsBegun++;
    return () => this.#faultsEnded++;
  }

  async start() {
    const args = ["run", "-A", "--v8-flags=--expose-gc", RELAY, JSON.stringify(optionsOf(this))];
    this.process = spawn(Deno.execPath(), args, { stdin: "piped" });
    [, this.url, this.websocketUrl] = await started(this.process, /ready (\S+) (\S+) /);
  }

  /** `what` is "stats" or "usage". */
  async ask(what) {
    const client = await openClient(this, "skerry");
    try {
      return JSON.parse(await client.request(`${what}.${this.name}`, ""));
    } finally {
      await client.close();
    }
  }

  async kill() {
    await within(this.process?.stop("SIGKILL"), `${this.name} to die`);
    await within(
      this.process?.child.stdin.close().catch(() => {}),
      `the input of ${this.name} to close`,
    );
  }
}
