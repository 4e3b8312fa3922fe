// A limit on file size makes the system refuse as a full disk does: a short write, then an error.
import { connect } from "../../../mod.ts";
import { assert, assertEquals } from "../../support/assert.ts";
import { CLI, spawn, started, tempDir } from "../../support/processes.ts";
import { assertFails } from "./helpers.ts";

const prlimit = (...args) => new Deno.Command("prlimit", { args }).outputSync().success;

function hasPrlimit() {
  try {
    return prlimit("--version");
  } catch {
    return false;
  }
}

/** The limit comes after the start, so that it cannot hit Deno's own caches. */
async function serveOn(dataDir) {
  const command = [Deno.execPath(), "run", "-A", CLI, "serve"];
  const flags = ["--addr", "127.0.0.1", "--port", "0", "--data", dataDir, "--log", "events=e.>"];
  // Unless it is ignored, the signal for a refused write ends the process.
  const run = spawn("sh", ["-c", 'trap "" XFSZ; exec "$@"', "sh", ...command, ...flags]);
  const [, url] = await started(run, /Listening url="([^"]+)"/);
  const limitFiles = (bytes) => assert(prlimit(`--pid=${run.pid}`, `--fsize=${bytes}:`));
  return Object.assign(run, { url, limitFiles });
}

Deno.test({
  name: "A write that the system refuses fails its append, and the log goes on (needs prlimit)",
  ignore: !hasPrlimit(),
  async fn() {
    await using dir = await tempDir();
    const large = (name) => name.padEnd(600_000, "."), stored = [large("a"), "small", large("c")];
    async function assertStored(client) {
      const texts = await Array.fromAsync(client.log("events").replay(), (r) => r.text());
      assert(texts.join() === stored.join(), `The log has ${texts.map((t) => t.slice(0, 5))}`);
    }
    {
      await using relay = await serveOn(dir.path);
      await using client = await connect(relay.url, { reconnect: false });
      await client.append("e.a", large("a"));
      relay.limitFiles(1 << 20);
      await assertFails(() => client.append("e.a", large("b")), "storage_failed");
      // This fits only if the torn bytes are gone.
      await client.append("e.a", "small");
      relay.limitFiles("unlimited");
      await client.append("e.a", large("c"));
      await assertStored(client);
    }
    // The first was ended by SIGKILL.
    await using relay = await serveOn(dir.path);
    await using client = await connect(relay.url, { reconnect: false });
    await assertStored(client);
    assertEquals((await client.append("e.a", "next")).offset, 4);
  },
});
