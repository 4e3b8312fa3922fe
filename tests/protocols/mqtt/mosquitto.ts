import { userInfo } from "node:os";
import { freePort, spawn, started } from "../../support/processes.ts";

const HINT = "needs Mosquitto on the PATH: apt-get install mosquitto mosquitto-clients";

function isInstalled(program) {
  try {
    return Boolean(new Deno.Command(program, { args: ["--help"] }).outputSync());
  } catch {
    return false;
  }
}

/** A test that needs Mosquitto and its clients. Without them it is skipped, or fails when CI is set. */
export function mosquittoTest(name, fn) {
  if (isInstalled("mosquitto") && isInstalled("mosquitto_pub")) return Deno.test(name, fn);
  Deno.test(`${name} (${HINT})`, { ignore: !Deno.env.get("CI") }, () => {
    throw new Error(`This test ${HINT}`);
  });
}

/** Starts Mosquitto on 127.0.0.1 with these further lines of config, and adds `port`. */
export async function startMosquitto(dir, lines) {
  const port = freePort(), file = `${dir}/mosquitto.conf`;
  const usual = [
    `listener ${port} 127.0.0.1`,
    "allow_anonymous true",
    `user ${userInfo().username}`,
  ];
  await Deno.writeTextFile(file, `${[...usual, ...lines].join("\n")}\n`);
  const run = spawn("mosquitto", ["-c", file]);
  await started(run, / running/);
  return Object.assign(run, { port });
}
