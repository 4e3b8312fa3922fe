// Runs a relay with the Deno permissions that docs/guides/deploy.md gives, and with nothing more.
import { hashSync } from "bcryptjs";
import { cpSync, existsSync, readdirSync } from "node:fs";
import { connect } from "../../mod.ts";
import { World } from "../services/uplink/link/hub.ts";
import {
  assert,
  assertEquals,
  assertMatch,
  assertNotMatch,
  assertStringIncludes,
} from "../support/assert.ts";
import { makeCertificates, P256, requestCertificate, tlsBlock } from "../support/certificates.ts";
import { natsTest, startNatsServer } from "../support/nats_server.ts";
import { CLI, freePort, ROOT, spawn, tempDir } from "../support/processes.ts";
import { until } from "../support/wait.ts";
import { POSIX, site } from "./config_site.ts";

const MANUAL = Deno.readTextFileSync(`${ROOT}docs/guides/deploy.md`);
const LISTENING = /Listening url="((?:nats|tls):[^"]+)"/;
const LOGS = { logs: { a: { subjects: ["a"] } } };
const HASHED = { auth: { user: "ann", password: hashSync("pw", 4) } };

/** The flags in the table's rows that start with these words. */
function documented(...features) {
  return features.flatMap((feature) => {
    const row = MANUAL.split("\n").find((line) => line.startsWith(`| ${feature}`));
    return row.match(/--allow-[^`]+/g);
  }).map((flag) => flag.replace("=skerry/", `=${ROOT}`));
}

/** A relay in a folder of its own, with free ports in place of the manual's. */
async function launch(flags, options, { hubPort = 1, certs = undefined } = {}) {
  const ports = { 4222: freePort(), 8080: freePort(), 8222: freePort(), 7422: hubPort };
  const localise = (text) =>
    text.replaceAll("hub.example", "127.0.0.1").replace(
      /\b(4222|8080|8222|7422)\b/g,
      (port) => ports[port],
    );
  const config = await site(localise(JSON.stringify({ port: 4222, ...options })));
  if (certs) cpSync(certs, `${config.path}/certs`, { recursive: true });
  const all = [...documented("A plain relay", "A config file"), ...flags].map(localise);
  const args = ["run", "--no-prompt", ...all, CLI, "serve", "-c", "relay.jsonc"];
  const relay = spawn(Deno.execPath(), args, { cwd: config.path, env: { SKERRY_TOKEN: "s3cret" } });
  return Object.assign(relay, {
    ports,
    path: config.path,
    [Symbol.asyncDispose]: () => relay.stop("SIGKILL").then(config[Symbol.asyncDispose]),
  });
}

const urlOf = async (relay, login = "") =>
  (await relay.logged(LISTENING))[1].replace("//", `//${login}`);

async function assertEchoes(url, options = {}) {
  await using client = await connect(url, options);
  using _ = client.subscribe("echo", (m) => m.respond(m.data));
  assertEquals((await client.request("echo", "hi", { timeoutMs: 20_000 })).text(), "hi");
}

async function assertStopsCleanly(relay) {
  assertEquals((await relay.stop()).code, 0, relay.stderr);
  assertNotMatch(relay.stderr, /Requires|ERROR|error:/);
}

Deno.test("A secret and rollups work with the documented permissions", POSIX, async () => {
  const options = {
    auth: { token: "${SKERRY_TOKEN}" },
    rollups: [{ subjects: ["a"], windows: ["1m"] }],
  };
  await using relay = await launch(documented("`${SKERRY_TOKEN}`"), options);
  await assertEchoes(await urlOf(relay, "s3cret@"));
  await assertStopsCleanly(relay);
});

Deno.test("bcrypt works with the documented permissions", POSIX, async () => {
  await using relay = await launch(documented("bcrypt"), HASHED);
  await assertEchoes(await urlOf(relay, "ann:pw@"));
  await assertStopsCleanly(relay);
});

Deno.test("TLS works with the documented permissions", POSIX, async () => {
  await using pki = await makeCertificates();
  const tls = { certFile: "certs/server.pem", keyFile: "certs/server.key" };
  await using relay = await launch(documented("TLS"), { tls }, { certs: pki.path });
  await assertEchoes(await urlOf(relay), { tls: { caFile: pki.caFile } });
  await assertStopsCleanly(relay);
});

Deno.test("WebSocket works with the documented permissions", POSIX, async () => {
  await using relay = await launch(documented("WebSocket"), { websocket: { port: 8080 } });
  await urlOf(relay);
  await assertEchoes(`ws://127.0.0.1:${relay.ports[8080]}`);
  await assertStopsCleanly(relay);
});

Deno.test("The monitor works with the documented permissions", POSIX, async () => {
  await using relay = await launch(documented("The monitor"), { monitor: { port: 8222 } });
  await urlOf(relay);
  for (const page of ["", "healthz", "varz", "connz", "metrics"]) {
    const response = await fetch(`http://127.0.0.1:${relay.ports[8222]}/${page}`);
    assertEquals(response.status, 200, await response.text());
  }
  await assertStopsCleanly(relay);
});

natsTest("A log, saved rollups and an uplink work with the documented permissions", async () => {
  await using hub = await startNatsServer({ config: "leafnodes { host: 127.0.0.1, port: -1 }" });
  const hubPort = Number((await hub.logged(/leafnode connections on [\d.]+:(\d+)/))[1]);
  await using relay = await launch(documented("`dataDir`", "An uplink"), {
    name: "shop",
    dataDir: "data",
    logs: { a: { subjects: ["a"] }, b: { subjects: ["b"], forward: true } },
    rollups: [{ subjects: ["a"], windows: ["1m"] }],
    uplink: { urls: ["nats-leaf://hub.example:7422"] },
  }, { hubPort });
  await using local = await connect(await urlOf(relay));
  await using remote = await connect(hub.url);
  for (const subject of ["a", "b"]) await local.append(subject, "1");
  using _ = remote.subscribe("hub", (m) => m.respond("up"));
  await until(() => local.request("hub", "").catch(() => false));
  await assertStopsCleanly(relay);
  assert(readdirSync(`${relay.path}/data/rollups`).length > 1);
});

natsTest("An uplink with certificates or wss works with the documented permissions", async () => {
  await using pki = await makeCertificates();
  const own = await requestCertificate(pki.path, `${P256} -subj /CN=127.0.0.1`);
  for (const [shown, trusted] of [[pki.server, pki.caFile], [own, own.certFile]]) {
    await using world = new World();
    const block = tlsBlock(shown, `verify: true, ca_file: "${pki.caFile}"`);
    const hub = await world.hub({ leaf: block, websocket: block });
    const caFile = trusted.replace(pki.path, "certs");
    const tls = { caFile, certFile: "certs/client.pem", keyFile: "certs/client.key" };
    for (
      const [scheme, hubPort, row] of [
        ["tls", hub.leafPort, "An uplink's client certificate"],
        ["wss", new URL(hub.websocketUrl).port, "An uplink over WebSocket"],
      ]
    ) {
      const uplink = { urls: [`${scheme}://hub.example:7422`], tls };
      const flags = documented("TLS", "An uplink", row);
      await using relay = await launch(flags, { uplink }, { hubPort, certs: pki.path });
      await relay.logged(/The uplink is up/);
      await assertStopsCleanly(relay);
    }
  }
});

Deno.test("A missing permission stops the start, and the error names the flag", async () => {
  const cases = [
    [{ dataDir: "data", ...LOGS }, "--allow-read=data --allow-write=data"],
    [{ auth: { token: "${SKERRY_TOKEN}" } }, "--allow-env=SKERRY_TOKEN"],
    [{ tls: { certFile: "a.pem", keyFile: "a.key" } }, "tls.certFile: Deno may not read"],
    [{ uplink: { urls: ["ws://127.0.0.1:1"] } }, "--allow-env=WS_NO_BUFFER_UTIL"],
    [HASHED, `--allow-read=${ROOT}src/server/password_worker.ts`],
  ];
  for (const [options, remedy] of cases) {
    await using relay = await launch([], options);
    await until(() => relay.exited);
    assertEquals((await relay.status).code, 1);
    assertStringIncludes(relay.stderr, remedy);
  }
});

Deno.test("The systemd unit's command starts a relay with its own permissions", POSIX, async () => {
  await using dir = await tempDir();
  const port = freePort(), etc = `${dir.path}/etc`, state = `${dir.path}/state`;
  for (const path of [etc, state]) await Deno.mkdir(path);
  const users = [HASHED.auth, { token: "${SKERRY_TOKEN}" }];
  await Deno.writeTextFile(
    `${etc}/relay.jsonc`,
    JSON.stringify({ port, dataDir: state, auth: { users }, ...LOGS }),
  );
  const args = /^ExecStart=\S+ ((?:.*\\\n)*.*)/m.exec(MANUAL)[1].split(/[\s\\]+/).map((word) =>
    word.replaceAll("/opt/skerry/", ROOT).replaceAll("/etc/skerry", etc)
      .replaceAll("/var/lib/skerry", state).replace("0.0.0.0:4222", `127.0.0.1:${port}`)
  );
  await using relay = spawn(Deno.execPath(), args, { cwd: state, env: { SKERRY_TOKEN: "s3cret" } });
  await using client = await connect(await urlOf(relay, "ann:pw@"));
  await client.append("a", "1");
  await assertStopsCleanly(relay);
});

Deno.test(
  "deno run server keeps logs in ./data, and explains any other folder",
  POSIX,
  async () => {
    // A copy, so that the test leaves the checkout's own ./data alone.
    await using clone = await tempDir();
    for (const name of ["deno.json", "deno.lock", "mod.ts", "src"]) {
      cpSync(ROOT + name, `${clone.path}/${name}`, { recursive: true });
    }
    await Deno.writeTextFile(
      `${clone.path}/relay.jsonc`,
      '{ "auth": { "token": "${SKERRY_TOKEN}" } }',
    );
    const server = (data) => {
      const args = [
        "run",
        "server",
        "-p",
        "0",
        "-c",
        "relay.jsonc",
        "--data",
        data,
        "--log",
        "a=a",
      ];
      const run = spawn(Deno.execPath(), args, {
        cwd: clone.path,
        env: { SKERRY_TOKEN: "s3cret" },
      });
      // The task runner passes SIGTERM on. SIGKILL would leave the relay behind.
      return Object.assign(run, { [Symbol.asyncDispose]: () => run.stop() });
    };
    await using relay = server("./data");
    await using client = await connect(await urlOf(relay, "s3cret@"));
    await client.append("a", "1");
    assert(existsSync(`${clone.path}/data`));

    await using refused = server("./other");
    await until(() => refused.exited);
    assertMatch(refused.stderr, /error: Option dataDir: .*--allow-write=\.\/other/);
  },
);
