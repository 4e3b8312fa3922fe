import { TcpListener } from "../../../src/io/transport/tcp.ts";
import { assert, assertEquals } from "../../support/assert.ts";
import { ROOT, spawn } from "../../support/processes.ts";
import { LOCAL, pki, start } from "./helpers.ts";

const warningsOf = ({ lines }) => lines.filter((line) => line.includes("Anyone who can")).length;

Deno.test("Each listener beyond loopback that lets anyone in is warned of", async () => {
  await using local = await start({ websocket: LOCAL });
  assertEquals(warningsOf(local), 0);

  // The listeners stay on 127.0.0.1, and only believe that they are exposed.
  using undo = new DisposableStack();
  const real = Object.getOwnPropertyDescriptor(TcpListener.prototype, "isLoopback");
  undo.defer(() => Object.defineProperty(TcpListener.prototype, "isLoopback", real));
  Object.defineProperty(TcpListener.prototype, "isLoopback", { get: () => false });
  const mutual = { ...pki.server, caFile: pki.caFile };
  const cases = [
    [{ websocket: LOCAL }, 2],
    [{ tls: pki.server }, 1],
    [{ tls: mutual, websocket: LOCAL }, 0],
    [{ tls: mutual, websocket: { ...LOCAL, tls: false } }, 1],
    [{ tls: mutual, websocket: { ...LOCAL, tls: pki.server } }, 1],
  ];
  for (const [options, warnings] of cases) {
    await using relay = await start(options);
    assertEquals(warningsOf(relay), warnings, JSON.stringify(options));
  }
  await using guarded = await start({ auth: { token: "t" } });
  assertEquals(warningsOf(guarded), 0);
  await guarded.change({ auth: undefined });
  assertEquals(warningsOf(guarded), 1);
});

Deno.test("Importing the package loads no TLS, WebSocket or bcrypt", async () => {
  await using info = spawn(Deno.execPath(), ["info", "--json", "mod.ts"], { cwd: ROOT });
  await info.status;
  const { roots, modules } = JSON.parse(info.stdout), loaded = new Set(roots);
  for (const specifier of loaded) {
    const { dependencies = [] } = modules.find((module) => module.specifier === specifier) ?? {};
    for (const { code, isDynamic } of dependencies) {
      if (code && !isDynamic) loaded.add(code.specifier);
    }
  }
  assert([...loaded].some((name) => name.endsWith("/client/dial.ts")));
  const optional =
    /^node:(tls|http|crypto)$|^npm:\/?(ws|bcryptjs)\b|secure_dial|duplex_adapter\.ts/;
  assertEquals([...loaded].filter((name) => optional.test(name)), []);
});
