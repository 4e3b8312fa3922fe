// A subject, a header or a payload need not be UTF-8. Texts here hold one byte to a character.
import { startRelay } from "../../../../mod.ts";
import { assertEquals } from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { skerry, tempDir } from "../../../support/processes.ts";
import { RawClient } from "../../../support/raw_client.ts";
import { until } from "../../../support/wait.ts";
import { startHub } from "./hub.ts";
import { startSite, startUnpack } from "./site.ts";

const HEADERS = "NATS/1.0\r\nUnit: \xb0C\r\n\r\n", PAYLOAD = "\xff\x00\xc3";

function hpub(address, payload = PAYLOAD) {
  const sizes = `${HEADERS.length} ${HEADERS.length + payload.length}`;
  return `HPUB ${address} ${sizes}\r\n${HEADERS}${payload}\r\n`;
}

natsTest("A set-aside file keeps every byte of a message", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using site = await startSite(hub);
  using _device = await RawClient.connect(site.relay.port, hpub("sensor.\xe9"));
  await until(() => site.stats().setAside === 1);
  const folder = `${site.dir}/set-aside/data`, [{ name }] = Deno.readDirSync(folder);
  const kept = JSON.parse(await Deno.readTextFile(`${folder}/${name}`));
  assertEquals([kept.subjectBase64, kept.headersBase64, kept.payload].map(atob), [
    "sensor.\xe9",
    HEADERS,
    PAYLOAD,
  ]);
});

natsTest("Unpacking keeps every byte of what it stores, and of what it sets aside", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using _unpack = await startUnpack(hub, ["--allow", "sensor.a"]);
  await using site = await startSite(hub, { forward: { packed: true } });
  const long = `sensor.${"x".repeat(200)}`;
  using _device = await RawClient.connect(site.relay.port, hpub(long) + hpub("sensor.a"));
  await until(async () => await hub.count() === 1);

  const { message } = (await hub.nc.request("$JS.API.STREAM.MSG.GET.S", '{"seq":1}')).json();
  assertEquals([atob(message.hdrs).split("\r\n").at(-3), atob(message.data)], [
    "Unit: \xb0C",
    PAYLOAD,
  ]);
  const { header, data } = (await hub.messages("SKERRY_UNPACK")).find(({ subject }) =>
    subject.includes(".ASIDE.")
  );
  assertEquals(
    [
      atob(header.get("Skerry-Subject-Base64")),
      atob(header.get("Skerry-Headers-Base64")),
      String.fromCharCode(...data),
    ],
    [long, HEADERS, PAYLOAD],
  );
});

Deno.test("sub and replay print every byte of a message", async () => {
  await using dir = await tempDir();
  await using relay = await startRelay({
    port: 0,
    dataDir: dir.path,
    logs: { data: { subjects: ["s.*"] } },
  });
  const start = (...args) => skerry([...args, "--count", "1", "--server", relay.url]);
  await using text = start("sub", "s.*");
  await using json = start("sub", "s.*", "--json");
  for (const each of [text, json]) await each.logged(/Subscribed/);
  using _device = await RawClient.connect(relay.port, hpub("s.\xe9 back.\xfe"));
  await using replayText = start("replay", "data", "--follow");
  await using replayJson = start("replay", "data", "--follow", "--json");
  for (const each of [text, json, replayText, replayJson]) await each.status;

  assertEquals(text.stdout, "s.\\xe9 (reply to back.\\xfe) [Unit: \\xb0C]  <3 bytes: ff00c3>\n");
  assertEquals(replayText.stdout.split("Z ")[1], "s.\\xe9 <3 bytes: ff00c3>\n");
  assertEquals(atob(JSON.parse(json.stdout).replyBase64), "back.\xfe");
  for (const { stdout } of [json, replayJson]) {
    const { subjectBase64, headersBase64, base64 } = JSON.parse(stdout);
    assertEquals([subjectBase64, headersBase64, base64].map(atob), ["s.\xe9", HEADERS, PAYLOAD]);
  }
});
