// Some of the relays of bench/fleet.ts. It answers each line of standard input with one of its own.
import process from "node:process";
import { createInterface } from "node:readline";
import { startRelay } from "../../mod.ts";

const { names, urls, folder } = JSON.parse(Deno.args[0]);

/** The one config. Nothing but the name differs between the sites. */
const start = (name: string) =>
  startRelay({
    name,
    hostname: "127.0.0.1",
    port: 0,
    dataDir: `${folder}/${name}`,
    uplink: { urls, prefix: `site.${name}`, status: true },
    logs: { readings: { subjects: ["sensor.>"], forward: true } },
    mirrors: [{ bucket: "prices" }],
    logging: { level: "error" },
  });

const relays = await Promise.all((names as string[]).map(start));
const clients = await Promise.all(relays.map((relay) => relay.connect()));
let taken = 0;

const commands = {
  stats: () =>
    relays.map((relay) => {
      const { uplink, forward, mirrors } = relay.stats(), prices = mirrors!.KV_prices;
      return {
        isUp: uplink!.state === "up",
        connects: uplink!.connects,
        bytes: uplink!.sentBytes + uplink!.receivedBytes,
        backlog: forward!.readings.backlogMessages,
        price: prices.state === "current" ? prices.lastSequence : 0,
      };
    }),
  async measure(count: number) {
    for (const end = taken + count; taken < end; taken++) {
      await Promise.all(clients.map((client) => client.append("sensor.temp", String(taken))));
    }
    return [];
  },
  stopOne: () => relays.pop()!.close().then(() => []),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [command, count] = JSON.parse(line) as [keyof typeof commands, number];
  console.log("%s", JSON.stringify(await commands[command](count)));
}
// The run has ended, or has been killed.
Deno.exit();
