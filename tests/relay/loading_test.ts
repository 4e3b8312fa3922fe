import { assertEquals } from "../support/assert.ts";
import { spawn } from "../support/processes.ts";

const PARTS = {
  mqtt: /^protocols\/mqtt\//,
  http: /^protocols\/rest\//,
  trace: /^relay\/trace\/(?!gateway)/,
  services: /^services\/(logs|monitor|jetstream)\//,
};

async function loadedWith(options) {
  const script = import.meta.resolve("./loaded_modules.ts");
  await using run = spawn(Deno.execPath(), ["run", "-A", script, JSON.stringify(options)]);
  assertEquals((await run.status).code, 0, run.stderr);
  const files = JSON.parse(run.stdout);
  return Object.keys(PARTS).filter((part) => files.some((file) => PARTS[part].test(file)));
}

Deno.test("A relay loads the code of MQTT, HTTP and trace only when it needs them", async () => {
  assertEquals(await loadedWith({}), []);
  assertEquals(await loadedWith({ mqtt: { port: 0 } }), ["mqtt"]);
  assertEquals(await loadedWith({ rest: { port: 0 } }), ["http"]);
  assertEquals(await loadedWith({ monitor: { port: 0 }, traces: true }), ["trace", "services"]);
});
