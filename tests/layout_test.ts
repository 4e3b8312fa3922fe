import { readdirSync } from "node:fs";
import { posix } from "node:path";
import { VERSION } from "../src/protocols/nats/wire/handshake.ts";
import { assert, assertEquals } from "./support/assert.ts";
import { ROOT } from "./support/processes.ts";

const BASE = ["core/message", "core/time", "core/logger.ts", "core/spelling.ts"];
const CORE = [...BASE, "core"];
/** What any program needs to speak NATS, as opposed to serving it. */
const NATS = ["protocols/nats/wire", "protocols/nats/dialing", "protocols/nats/jetstream"];
const SERVICE = [...CORE, "io", "log", ...NATS];

/** The rooms of src/, and the others that each may import. A file is in the first that fits. */
const MAY_IMPORT = {
  "core/message": [],
  "core/time": [],
  "core/logger.ts": ["core/message"],
  "core/spelling.ts": ["core/message"],
  "core/registry": ["core/message"],
  "core/broker": [...BASE, "core/registry", "server/password_worker.ts"],
  "server/password_worker.ts": [],
  "io/transport": BASE,
  "io/storage": BASE,
  log: [...BASE, "io/storage"],
  "protocols/nats/wire": ["core/message"],
  "protocols/nats/dialing": [...BASE, "io", "protocols/nats/wire"],
  "protocols/nats/jetstream": [...BASE, "io", "protocols/nats/wire"],
  "protocols/nats": [...CORE, "io", "protocols/handshakes.ts"],
  "protocols/mqtt/wire": ["core/message"],
  "protocols/mqtt": [...CORE, "io", "log", "protocols/handshakes.ts"],
  "protocols/rest/wire": ["core/message"],
  // It reads logs by the requests that NATS clients use.
  "protocols/rest": [...CORE, "io", "protocols/handshakes.ts", "protocols/nats/wire"],
  "protocols/handshakes.ts": [...CORE, "io"],
  "services/logs": SERVICE,
  // A stream is a log with more rules.
  "services/jetstream": [...SERVICE, "services/logs"],
  // A mirror is a stream that the link fills.
  "services/uplink/mirror": [
    ...SERVICE,
    "services/logs",
    "services/jetstream",
    "services/uplink/link",
  ],
  "services/uplink": SERVICE,
  "services/rollup": SERVICE,
  // Its history is a cascade of windows.
  "services/monitor": [
    ...SERVICE,
    "services/rollup",
    "services/jetstream/stats.ts",
    "services/uplink/mirror/stats.ts",
  ],
  "services/status": [...SERVICE, "services/monitor", "services/uplink"],
  client: [...BASE, "io", ...NATS],
  // Its page is served as the monitor's is.
  "hub/fleet": [...BASE, "io", ...NATS, "client", "services/status/format.ts", "services/monitor"],
  hub: [...BASE, "io", ...NATS, "client", "services/uplink/forward"],
  // It copies what each of these keeps.
  data_folder: [
    ...BASE,
    "io/storage",
    "log",
    "services/jetstream/stream",
    "services/rollup",
    "services/uplink/forward",
  ],
  relay: [...CORE, "io", "log", "data_folder", "protocols", "services", "client"],
  cli: [
    ...CORE,
    "../mod.ts",
    "io",
    "protocols/nats/wire",
    "client",
    "hub",
    "relay",
    "data_folder",
    "server/password_worker.ts",
  ],
};

const SOURCES = readdirSync(`${ROOT}src`, { recursive: true })
  .filter((path) => path.endsWith(".ts")).map((path) => `src/${path.replaceAll("\\", "/")}`);

const isIn = (file, room) => `${file}/`.startsWith(`${posix.join("src", room)}/`);
const roomOf = (file) => Object.keys(MAY_IMPORT).find((room) => isIn(file, room));

/** Without comments, whose examples import the package by name. */
function codeOf(file) {
  return Deno.readTextFileSync(ROOT + file).replace(/^\s*(\/\*[^]*?\*\/|\/\/.*)/gm, "");
}

/** Static, dynamic and type-only imports alike. */
function importsOf(file) {
  const found = codeOf(file).matchAll(/(?:\bfrom |^import |\bimport\(\s*)"([^"\s]+)"/gm);
  return [...found].map((match) => match[1]);
}

const targetsOf = (file) =>
  importsOf(file).filter((name) => name.startsWith(".") && name.endsWith(".ts"))
    .map((name) => posix.join(posix.dirname(file), name));

Deno.test("Each room of src imports only the rooms that it may", () => {
  const edges = SOURCES.flatMap((file) => targetsOf(file).map((target) => [file, target]));
  assert(edges.length > SOURCES.length, "the imports were not found");
  assertEquals(SOURCES.filter((file) => !roomOf(file)), []);
  const wrong = edges.filter(([file, target]) =>
    ![roomOf(file), ...MAY_IMPORT[roomOf(file)]].some((room) => isIn(target, room))
  );
  assertEquals(wrong.map((edge) => edge.join(" imports ")), []);
});

Deno.test("No file lies in an import circle, type imports included", () => {
  const circles = [], done = new Set();
  function visit(file, path) {
    if (path.includes(file)) circles.push([...path.slice(path.indexOf(file)), file].join(" > "));
    else if (!done.has(file)) {
      for (const target of targetsOf(file)) visit(target, [...path, file]);
      done.add(file);
    }
  }
  for (const file of SOURCES) visit(file, []);
  assertEquals(circles, []);
});

Deno.test("The product imports nothing from JSR, by URL or from the tests' packages", () => {
  const banned = /^(@std\/|jsr:|https?:|@nats-io\/|fast-check|playwright|@skerry\/)/;
  const wrong = ["mod.ts", ...SOURCES].filter((file) =>
    importsOf(file).some((n) => banned.test(n))
  );
  assertEquals(wrong, []);
});

Deno.test("Messages, the registry and wire formats do no I/O, set no timer and never await", () => {
  const pure = SOURCES.filter((file) => /^core\/(message|registry)$|\/wire$/.test(roomOf(file)));
  assert(pure.length > 0, "the files were not found");
  const impure = /\bDeno\.|\bset(Timeout|Interval|Immediate)\b|\bawait\b|"node:(fs|net)/;
  assertEquals(pure.filter((file) => impure.test(codeOf(file))), []);
});

Deno.test("The version that the relay announces is the package's", () => {
  assertEquals(VERSION, JSON.parse(Deno.readTextFileSync(`${ROOT}deno.json`)).version);
});
