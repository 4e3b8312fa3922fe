import { Command, Option } from "commander";
import { wholeNumber } from "../support/flags.ts";
import { Ledger } from "./ledger.ts";
import { soak } from "./soak.ts";
import { soakSite } from "./whole/soak.ts";

/** Three relays under every kind of NATS client, and one whole site within a memory budget. */
const SOAKS = { relays: soak, site: soakSite };

const { seconds, seed, only } = new Command("deno task soak")
  .description(
    "Runs everything together on loopback, with faults. Needs nats-server, openssl and faketime",
  )
  .option("--seconds <count>", "how long; memory is judged from 90 on", wholeNumber, 1200)
  .option("--seed <number>", "decides the traffic and the faults", wholeNumber, Date.now() % 1e9)
  .addOption(new Option("--only <soak>", "not both at once").choices(Object.keys(SOAKS)))
  .parse().opts();

console.log(`Soaking for ${seconds} s with seed ${seed}`);
const ledgers = Object.fromEntries(
  (only ? [only] : Object.keys(SOAKS)).map((name) => [name, new Ledger()]),
);
const fail = (error) => Object.values(ledgers).forEach((ledger) => ledger.fail(error));
for (const signal of ["SIGINT", "SIGTERM"]) {
  Deno.addSignalListener(signal, () => fail(new Error(`Stopped by ${signal}`)));
}
// An uncaught error must fail the soak in good order, or its servers and folders would stay.
for (const type of ["error", "unhandledrejection"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    fail(event.error ?? event.reason ?? new Error(`An ${type} with no cause`));
  });
}
Deno.unrefTimer(setInterval(() => {
  for (const [name, { counts, usage }] of Object.entries(ledgers)) {
    console.log(`${Math.round(performance.now() / 1000)} s, ${name}:`, JSON.stringify(counts));
    console.log("  held:", JSON.stringify(usage));
  }
}, 60_000));
await Promise.all(
  Object.entries(ledgers).map(async ([name, ledger]) => {
    try {
      const outcome = await SOAKS[name]({ seconds, seed, ledger });
      if (ledger.failure) throw ledger.failure;
      console.log(`Passed, ${name}:`, outcome);
    } catch (error) {
      console.error(error);
      Deno.exitCode = 1;
    }
  }),
);
// A socket that some client has left open must not keep a finished soak from ending.
Deno.exit();
