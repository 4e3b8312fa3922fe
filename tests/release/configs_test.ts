// What users of the first release have written down must keep its meaning.
import { assert, assertEquals, assertRejects } from "../support/assert.ts";
import { makeCertificates } from "../support/certificates.ts";
import { freePort, tempDir } from "../support/processes.ts";
import { until } from "../support/wait.ts";
import { releaseTest, today } from "./first_release.ts";

/** The default of each option in a release's schema, by its path. */
async function optionsOf({ root }) {
  const schema = JSON.parse(await Deno.readTextFile(`${root}/docs/config.schema.json`));
  const defaults = new Map();
  function walk(node, path) {
    if (typeof node !== "object") return;
    if (node.$ref) walk(schema.$defs[node.$ref.split("/").at(-1)], path);
    defaults.set(path, node.default ?? defaults.get(path));
    for (const [key, each] of Object.entries(node.properties ?? {})) walk(each, `${path}.${key}`);
    for (const each of [node.items, node.additionalProperties]) walk(each, `${path}.*`);
    for (const each of node.anyOf ?? node.oneOf ?? []) walk(each, path);
  }
  walk(schema, "");
  return defaults;
}

releaseTest("Each option of the first release is still there, with its default", async (first) => {
  const [before, now] = await Promise.all([first, today].map(optionsOf));
  assert(before.has(".logs.*.forward.linger"), "The walk does not reach nested options");
  assertEquals([...before.keys()].filter((path) => !now.has(path)), []);
  // One that the schema no longer states follows from a memory budget, which no old config has.
  const isChanged = ([path, value]) =>
    value !== undefined && typeof value !== "object" && (now.get(path) ?? value) !== value;
  assertEquals([...before].filter(isChanged), []);
});

/** It has every section, and every feature of the file's syntax. */
const configOf = ({ server, caFile }, monitorPort) =>
  `\ufeff{
  "$schema": "./skerry/docs/config.schema.json",
  "name": "shop-17", // A comment.
  "dataDir": "./data",
  "tls": ${JSON.stringify(server)},
  "websocket": { "hostname": "127.0.0.1", "port": 0, "origins": ["*"], "tls": false },
  "auth": { "users": [
    { "user": "admin", "password": "\${SKERRY_ADMIN_PASSWORD}" },
    /* Another. */
    { "token": "$\${plain}", "permissions": {
      "publish": { "allow": ["sensor.>"], "deny": ["sensor.secret"] },
      "subscribe": { "allow": ["_INBOX.>"] } } },
  ] },
  "limits": { "maxPayload": "64KB", "maxControlLine": 2048, "maxConnections": 50,
    "maxSubscriptions": 100, "maxPending": "1MiB", "maxTotalPending": "8MiB",
    "connectTimeout": "30s", "maxStall": 500, "pingInterval": "1m", "maxPingsOut": 3 },
  "logs": {
    "telemetry": { "subjects": ["sensor.>"], "maxBytes": "1GiB", "maxAge": "7d",
      "whenFull": "refuse", "segmentBytes": "1MiB", "duplicateWindow": "1h", "duplicateIds": 1000,
      "forward": { "packed": true, "linger": "1m", "maxInFlight": 64, "ackTimeout": "5s" } },
    "summaries": { "subjects": ["rollup.>"], "compact": true },
  },
  "uplink": { "urls": ["tls://127.0.0.1:${freePort()}"], "user": "shop-17", "password": "x",
    "discover": false, "tls": { "caFile": ${JSON.stringify(caFile)}, "first": false },
    "allow": { "out": ["sensor.>", "_INBOX.>"], "in": ["command.>"] }, "deny": ["*.secret"],
    "timeout": "30s", "maxPending": "4MiB", "maxPayload": "64KB" },
  "rollups": [{ "subjects": ["sensor.>"], "windows": ["100ms", "1s"], "fields": ["env.temp"],
    "grace": 0, "maxAhead": "1m", "idle": "1m", "maxSeries": 100 }],
  "monitor": { "hostname": "127.0.0.1", "port": ${monitorPort}, "token": "look", "hosts": ["a.lan"] },
  "logging": { "level": "info", "format": "text" },
}`;

releaseTest("A config of the first release does the same in both releases", async (first) => {
  await using certificates = await makeCertificates();
  for (const release of [first, today]) {
    await using dir = await tempDir();
    const port = freePort(), env = { SKERRY_ADMIN_PASSWORD: "secret" };
    await using relay = await release.serve(dir.path, configOf(certificates, port), { env });
    const logIn = (login) =>
      first.module.connect(relay.url, { tls: { caFile: certificates.caFile }, ...login });
    await using admin = await logIn({ user: "admin", password: "secret" });
    await using sensor = await logIn({ token: "${plain}", onError() {} });
    const codeOf = async (call) => (await assertRejects(call)).code;

    assertEquals((await sensor.append("sensor.a", '{"env":{"temp":21.5}}')).log, "telemetry");
    assertEquals(await codeOf(() => sensor.append("sensor.secret", "")), "permission_denied");
    const large = "x".repeat(64_001);
    assertEquals(
      await codeOf(async () => await admin.append("sensor.a", large)),
      "payload_too_large",
    );
    const summary = await until(async () =>
      (await Array.fromAsync(admin.log("summaries").replay())).at(0)
    );
    assertEquals([summary.subject, summary.json().mean], ["rollup.100ms.sensor.a.env.temp", 21.5]);

    const headers = { authorization: "Bearer look" };
    const varz = await (await fetch(`http://127.0.0.1:${port}/varz`, { headers })).json();
    assertEquals([varz.server_name, varz.max_connections], ["shop-17", 50]);
    assertEquals(varz.skerry.forward.telemetry.backlogMessages, 1);
  }
});
