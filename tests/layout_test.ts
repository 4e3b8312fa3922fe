import { readdirSync } from "node:fs";
import { posix } from "node:path";
import { VERSION } from "../src/protocol/handshake.ts";
import { assert, assertEquals } from "./support/assert.ts";
import { ROOT } from "./support/processes.ts";

const CORE = ["protocol", "registry", "transport", "batch"];

/** The folders of src/, and the others that each may import. */
const MAY_IMPORT = {
  protocol: [],
  registry: ["protocol"],
  transport: ["protocol"],
  batch: ["protocol"],
  server: CORE,
  log: CORE,
  uplink: CORE,
  rollup: CORE,
  client: ["protocol", "transport", "batch"],
  monitor: ["transport", "rollup"],
  relay: [...CORE, "server", "log", "uplink", "rollup", "client", "monitor"],
  // protocol is for its errors and for making text safe to print.
  cli: ["mod.ts", "relay", "protocol"],
};

/** `skerry unpack` reads what forwarding writes, and that format is not public. */
const isUnpacker = (file, target) =>
  file.startsWith("src/cli/unpack") && target.startsWith("src/uplink/forward/unpack/");

const SOURCES = readdirSync(`${ROOT}src`, { recursive: true })
  .filter((path) => path.endsWith(".ts")).map((path) => `src/${path.replaceAll("\\", "/")}`);

const folderOf = (path) => path.startsWith("src/") ? path.split("/")[1] : path;

/** Without comments, whose examples import the package by name. */
function codeOf(file) {
  return Deno.readTextFileSync(ROOT + file).replace(/^\s*(\/\*[^]*?\*\/|\/\/.*)/gm, "");
}

/** Static, dynamic and type-only imports alike. */
function importsOf(file) {
  const found = codeOf(file).matchAll(/(?:\bfrom |^import |\bimport\(\s*)"([^"\s]+)"/gm);
  return [...found].map((match) => match[1]);
}

Deno.test("Each folder of src imports only the folders that it may", () => {
  const edges = SOURCES.flatMap((file) =>
    importsOf(file).filter((name) => name.startsWith("."))
      .map((name) => [file, posix.join(posix.dirname(file), name)])
  );
  assert(edges.length > SOURCES.length, "the imports were not found");
  assertEquals(SOURCES.filter((file) => !(folderOf(file) in MAY_IMPORT)), []);
  const wrong = edges.filter(([file, target]) =>
    ![folderOf(file), ...MAY_IMPORT[folderOf(file)]].includes(folderOf(target)) &&
    !isUnpacker(file, target)
  );
  assertEquals(wrong, []);
});

Deno.test("The product imports nothing from JSR, by URL or from the tests' packages", () => {
  const banned = /^(@std\/|jsr:|https?:|@nats-io\/|fast-check|playwright|@skerry\/)/;
  const wrong = ["mod.ts", ...SOURCES].filter((file) =>
    importsOf(file).some((n) => banned.test(n))
  );
  assertEquals(wrong, []);
});

Deno.test("protocol, registry and batch do no I/O, set no timer and never await", () => {
  const pure = SOURCES.filter((file) => ["protocol", "registry", "batch"].includes(folderOf(file)));
  const impure = /\bDeno\.|\bset(Timeout|Interval|Immediate)\b|\bawait\b|"node:(fs|net)/;
  assertEquals(pure.filter((file) => impure.test(codeOf(file))), []);
});

Deno.test("The version that the relay announces is the package's", () => {
  assertEquals(VERSION, JSON.parse(Deno.readTextFileSync(`${ROOT}deno.json`)).version);
});
