import { assertEquals } from "../../support/assert.ts";
import { freePort, spawn, started, tempDir } from "../../support/processes.ts";
import { until } from "../../support/wait.ts";
import { monitored } from "./harness.ts";

const isInstalled = await Promise.try(() =>
  new Deno.Command("prometheus", { args: ["--version"] }).output()
).then(() => true, () => false);

Deno.test({
  name: "Prometheus scrapes every sample (needs prometheus: apt-get install prometheus)",
  ignore: !isInstalled && !Deno.env.get("CI"),
  async fn() {
    await using dir = await tempDir();
    await using relay = await monitored({
      name: "shop",
      dataDir: `${dir.path}/relay`,
      jetstream: true,
      logs: { data: { subjects: ["sensor.>"], forward: true } },
      uplink: { urls: [`nats-leaf://127.0.0.1:${freePort()}`] },
      rollups: [{ subjects: ["sensor.>"], windows: ["1m"] }],
      monitor: { token: "s3cret" },
    });
    await using client = await relay.connect();
    for (let i = 0; i < 3; i++) await client.append("sensor.a", "1");
    await client.request('$JS.API.STREAM.CREATE.S"é', JSON.stringify({ name: 'S"é' }));

    const job = {
      job_name: "skerry",
      scrape_interval: "500ms",
      authorization: { credentials: "s3cret" },
      static_configs: [{ targets: [new URL(relay.monitorUrl).host] }],
    };
    await Deno.writeTextFile(`${dir.path}/config.yml`, JSON.stringify({ scrape_configs: [job] }));
    const address = `127.0.0.1:${freePort()}`;
    await using prometheus = spawn("prometheus", [
      `--config.file=${dir.path}/config.yml`,
      `--storage.tsdb.path=${dir.path}/tsdb`,
      `--web.listen-address=${address}`,
    ]);
    await started(prometheus, /Server is ready/);
    async function ask(query) {
      const response = await fetch(
        `http://${address}/api/v1/query?${new URLSearchParams({ query })}`,
      );
      return (await response.json()).data.result.map(({ value }) => Number(value[1]));
    }
    await until(async () => (await ask("up"))[0] === 1, "a scrape that succeeds");

    const { text } = await relay.get("/metrics", { headers: { authorization: "Bearer s3cret" } });
    const expected = {
      'count({__name__=~"skerry_.*"})': text.match(/^skerry_/gm).length,
      "skerry_healthy": 0,
      'skerry_forward_backlog_messages{log="data"}': 3,
      'skerry_protocol_connections{protocol="nats"}': 1,
      'skerry_protocol_connections{protocol="mqtt"}': 0,
      'skerry_stream_messages{stream="S\\"é"}': 0,
    };
    for (const [query, value] of Object.entries(expected)) {
      assertEquals(await ask(query), [value], query);
    }
  },
});
