import { hashSync } from "bcryptjs";
import { pki } from "../../relay/security/helpers.ts";
import { assertEquals, assertMatch, assertRejects } from "../../support/assert.ts";
import { chromiumTest } from "../../support/chromium.ts";
import { spawn } from "../../support/processes.ts";
import { msg } from "../../support/raw_client.ts";
import { until } from "../../support/wait.ts";
import { startRelay } from "../../../mod.ts";
import { assertRefused, bearer, dial, head, LOCAL, LOGS, read, start } from "./harness.ts";

const admin = { token: "admin" }, ADMIN = bearer("admin"), DEVICE = bearer("device");
const basic = (pair) => ({ authorization: `Basic ${btoa(pair)}` });
const withDevice = (permissions) => ({
  auth: { users: [admin, { token: "device", permissions }] },
});

Deno.test("Basic and Bearer log in, and a wrong login is never anonymous", async () => {
  const users = [admin, { user: "ann", password: hashSync("a:b", 4) }];
  await using relay = await start({ auth: { users } });
  await assertRefused(relay.post("pub/a"), 401, "auth_failed");
  const direct = new Request("http://localhost/v1/pub/a", { method: "POST" });
  await assertRefused(relay.fetch(direct).then(read), 401, "auth_failed");
  const anonymous = { permissions: { publish: { allow: ["tele"] } } };
  await relay.change({ auth: { users, anonymous } });
  for (const login of [ADMIN, basic("ann:a:b")]) {
    assertEquals(await relay.post("pub/a", "", login), [202, ""]);
  }
  assertEquals(await relay.post("pub/tele"), [202, ""]);
  await assertRefused(relay.post("pub/a"), 403, "permission_denied");
  const unreadable = ["Digest x", "Bearer", "Basic !"].map((authorization) => ({ authorization }));
  for (const login of [bearer("x"), basic("ann:x"), basic("ann:"), ...unreadable]) {
    await assertRefused(relay.post("pub/tele", "", login), 401, "auth_failed");
  }
  assertEquals(relay.stats().authFailures, 8);
});

Deno.test("Permissions hold on every route", async () => {
  const subscribe = { allow: ["sensor.>"], deny: ["sensor.secret"] };
  await using relay = await start({
    ...LOGS,
    ...withDevice({ publish: { allow: ["a"] }, subscribe }),
  });
  const denied = (answer) => assertRefused(answer, 403, "permission_denied");
  await denied(relay.post("pub/b", "", DEVICE));
  await denied(relay.post("request/a", "", DEVICE));
  for (const path of ["sub/b", "sub/sensor.>?log=tele", "last/sensor.>", "last/>?log=tele"]) {
    await denied(relay.get(path, DEVICE));
  }

  await relay.change(withDevice({ publish: { allow: ["$SKERRY.LOG.>"] }, subscribe }));
  for (const path of ["sub/b?log=tele", "last/b"]) await denied(relay.get(path, DEVICE));
  await using live = await relay.listen("sensor.>", DEVICE);
  await using logged = await relay.listen("sensor.>?log=tele", DEVICE);
  for (const name of ["secret", "open"]) await relay.post(`pub/sensor.${name}`, "", ADMIN);
  const seen = [await live.next(), await logged.next(), ...(await relay.get("last/>", DEVICE))[1]];
  assertEquals(seen.map(({ subject }) => subject), Array(3).fill("sensor.open"));
});

Deno.test("A reload ends the streams that are no longer allowed, and says why", async () => {
  const changes = [
    [withDevice({ subscribe: { deny: ["sensor.>"] } }), "permission_denied"],
    [{ auth: admin }, "auth_failed"],
  ];
  await using relay = await start({ ...LOGS, ...withDevice() });
  await using kept = await relay.listen("sensor.>", ADMIN);
  for (const [change, code] of changes) {
    await relay.change(withDevice());
    await using live = await relay.listen("sensor.>", DEVICE);
    await using logged = await relay.listen("sensor.>?log=tele", DEVICE);
    await relay.change(change);
    for (const events of [live, logged]) {
      const [last, end] = await events.take(2);
      assertEquals([last.event, last.code, end], ["error", code, undefined]);
    }
  }
  await relay.post("pub/sensor.a", "1", ADMIN);
  assertEquals((await kept.next()).data, "1");
  await assertRejects(() => relay.change({ rest: undefined }), Error, "restart");
});

Deno.test("With allowResponses, a user may answer once what its stream has brought", async () => {
  await using relay = await start(withDevice({ allowResponses: true }));
  await using events = await relay.listen("ask", DEVICE);
  const asker = await relay.nats("SUB back 1\r\nPUB ask back 0\r\n\r\n", { auth_token: "admin" });
  const answer = `pub/${(await events.next()).reply}`;
  assertEquals(await relay.post(answer, "yes", DEVICE), [202, ""]);
  await assertRefused(relay.post(answer, "again", DEVICE), 403, "permission_denied");
  assertEquals(await asker.exchange(), [msg("back", 1, "yes")]);
});

Deno.test("Over HTTPS, curl is known by its certificate", async () => {
  const users = [{ certificate: "client", permissions: { publish: { allow: ["a"] } } }];
  const rest = { ...LOCAL, tls: { ...pki.server, caFile: pki.caFile } };
  await using relay = await start({ rest, auth: { users } });
  const body = `${pki.path}/body`;
  await Deno.writeFile(body, new Uint8Array(500_000));
  async function curl(subject, { certFile, keyFile }) {
    const tls = ["--cacert", pki.caFile, "--cert", certFile, "--key", keyFile];
    const args = ["-s", "--noproxy", "*", "-w", "%{http_code}", "--data-binary", `@${body}`];
    await using run = spawn("curl", [...args, ...tls, `${relay.restUrl}/v1/pub/${subject}`]);
    await run.status;
    return run.stdout;
  }
  assertMatch(relay.restUrl, /^https:/);
  assertEquals(await curl("a", pki.client), "202");
  assertMatch(await curl("b", pki.client), /permission_denied.*403$/s);
  assertMatch(await curl("a", pki.foreign), /auth_failed.*403$/s);
  assertEquals(relay.stats().inBytes, 500_000);
});

Deno.test("A foreign Host or page is refused until origins lists it", async () => {
  await using relay = await start();
  async function statusWith(host, ...headers) {
    using client = await dial(relay.restUrl);
    await client.send(head("POST /v1/pub/a", ...headers).replace("127.0.0.1", host));
    return Number((await client.read("\r\n\r\n")).slice(9, 12));
  }
  const statuses = async () => [
    await statusWith("shop.example:80"),
    await statusWith("shop.example", "Origin: http://shop.example"),
    await statusWith("localhost", "Origin: http://shop.example"),
    await statusWith("localhost", "Referer: http://shop.example/form"),
    await statusWith("localhost", "Origin: null"),
    await statusWith("localhost", "Origin: http://localhost:1"),
    await statusWith("localhost", "Sec-Fetch-Site: cross-site"),
    await statusWith("localhost:1", "Origin: http://localhost:1"),
  ];
  assertEquals(await statuses(), [403, 403, 403, 403, 403, 403, 403, 202]);
  await relay.change({ rest: { ...LOCAL, origins: ["http://shop.example"] } });
  assertEquals(await statuses(), [202, 202, 202, 202, 403, 403, 403, 202]);
  await relay.change({ rest: { ...LOCAL, origins: ["*"] } });
  assertEquals(await statuses(), Array(8).fill(202));
});

chromiumTest(
  "A listed page follows a log across a restart, and a foreign one gets nothing",
  async (browser) => {
    const html = () => new Response("<body>", { headers: { "content-type": "text/html" } });
    await using pages = Deno.serve({ ...LOCAL, onListen() {} }, html);
    const listed = `http://127.0.0.1:${pages.addr.port}`, origins = [listed];
    await using relay = await start({ ...LOGS, rest: { ...LOCAL, origins } });
    const api = `${relay.restUrl}/v1`;
    await using page = await browser.newPage();

    await page.goto(`http://localhost:${pages.addr.port}`);
    const outcome = await page.evaluate(async (api) => {
      await fetch(`${api}/pub/sensor.a`, { method: "POST", mode: "no-cors" }).catch(() => {});
      const source = new EventSource(`${api}/sub/>`);
      return await new Promise((resolve) =>
        source.onopen = source.onerror = (e) => resolve(e.type)
      );
    }, api);
    await page.setContent(`<form method="post" action="${api}/pub/sensor.a"><button>Go`);
    const [posted] = await Promise.all([page.waitForResponse(/pub/), page.click("button")]);
    assertEquals([outcome, posted.status(), relay.stats().inMsgs], ["error", 403, 0]);

    await page.goto(listed);
    const answer = await page.evaluate(async (api) => {
      globalThis.seen = [];
      new EventSource(`${api}/sub/sensor.>?log=tele`).onmessage = ({ lastEventId, data }) =>
        seen.push([lastEventId, JSON.parse(data).data]);
      const init = { method: "POST", body: "a\n\ndata: 1", headers: { "Idempotency-Key": "k" } };
      return await (await fetch(`${api}/pub/sensor.a`, init)).json();
    }, api);
    assertEquals(answer, { log: "tele", offset: 1, duplicate: false });
    const seen = (count) =>
      until(() => page.evaluate((n) => globalThis.seen.length >= n && globalThis.seen, count));
    await seen(1);
    await relay.close();
    const rest = { ...LOCAL, port: Number(new URL(api).port), origins };
    await using again = await startRelay({ ...relay.options, rest });
    await using client = await again.connect();
    await client.append("sensor.a", "b");
    assertEquals(await seen(2), [["1", "a\n\ndata: 1"], ["2", "b"]]);
  },
);
