import { Command } from "commander";
import { wholeNumber } from "../support/flags.ts";
import { Ledger } from "./ledger.ts";
import { soak } from "./soak.ts";

const { seconds, seed } = new Command("deno task soak")
  .description("Runs everything together on loopback, with faults. Needs nats-server and openssl")
  .option("--seconds <count>", "how long; memory is judged from 90 on", wholeNumber, 1200)
  .option("--seed <number>", "decides the traffic and the faults", wholeNumber, Date.now() % 1e9)
  .parse().opts();

console.log(`Soaking for ${seconds} s with seed ${seed}`);
const ledger = new Ledger();
for (const signal of ["SIGINT", "SIGTERM"]) {
  Deno.addSignalListener(signal, () => ledger.fail(new Error(`Stopped by ${signal}`)));
}
// An uncaught error must fail the soak in good order, or its servers and folders would stay.
for (const type of ["error", "unhandledrejection"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    ledger.fail(event.error ?? event.reason ?? new Error(`An ${type} with no cause`));
  });
}
Deno.unrefTimer(setInterval(() => {
  console.log(`${Math.round(performance.now() / 1000)} s`, JSON.stringify(ledger.counts));
  console.log("  held:", JSON.stringify(ledger.usage));
}, 60_000));
try {
  const outcome = await soak({ seconds, seed, ledger });
  if (ledger.failure) throw ledger.failure;
  console.log("Passed:", outcome);
} catch (error) {
  console.error(error);
  Deno.exitCode = 1;
}
// A socket that some client has left open must not keep a finished soak from ending.
Deno.exit();
