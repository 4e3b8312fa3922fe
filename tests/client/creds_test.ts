import * as jwt from "@nats-io/jwt";
import { connect } from "../../mod.ts";
import { assertCode } from "../relay/security/helpers.ts";
import { World } from "../services/uplink/link/hub.ts";
import { assert, assertEquals } from "../support/assert.ts";
import { natsTest } from "../support/nats_server.ts";
import { skerry } from "../support/processes.ts";

/** A hub in operator mode, and a function that writes a user's `.creds` file for it. */
async function operatorHub(world) {
  const operator = jwt.createOperator(), account = jwt.createAccount(), user = jwt.createUser();
  const system = jwt.createAccount(), signer = { signer: operator };
  const limits = { conn: -1, subs: -1, data: -1, payload: -1, disk_storage: -1, streams: -1 };
  const hub = await world.hub({
    jetstream: true,
    websocket: "no_tls: true",
    config: `operator: "${await jwt.encodeOperator("OP", operator)}"
      system_account: ${system.getPublicKey()}
      resolver: MEMORY
      resolver_preload: {
        ${account.getPublicKey()}: "${await jwt.encodeAccount("APP", account, { limits }, signer)}"
        ${system.getPublicKey()}: "${await jwt.encodeAccount("SYS", system, {}, signer)}"
      }`,
  });
  const credsFile = `${await world.dir()}/user.creds`;
  const issue = async (issuer = account) =>
    Deno.writeFile(credsFile, jwt.fmtCreds(await jwt.encodeUser("app", user, issuer), user));
  return { hub, credsFile, issue, seed: new TextDecoder().decode(user.getSeed()) };
}

natsTest("A client logs in with a .creds file, and says what is wrong with a bad one", async () => {
  await using world = new World();
  const { hub, credsFile, issue, seed } = await operatorHub(world);
  await assertCode(connect(hub.url, { credsFile }), "connect_failed", "cannot read credsFile");
  await assertCode(connect(hub.url, { credsFile, nkeySeed: seed }), "invalid_options", "credsFile");
  await Deno.writeTextFile(credsFile, seed);
  const { message } = await assertCode(connect(hub.url, { credsFile }), "connect_failed", "JWT");
  assert(!message.includes(seed));
  await issue(jwt.createAccount());
  await assertCode(connect(hub.url, { credsFile }), "auth_failed", ".creds");

  await issue();
  await Deno.writeTextFile(credsFile, Deno.readTextFileSync(credsFile).replaceAll("\n", "\r\n"));
  for (const url of [hub.url, hub.websocketUrl]) {
    await using client = await connect(url, { credsFile });
    client.subscribe("echo", (m) => m.respond(m.data));
    assertEquals((await client.request("echo", "hello")).text(), "hello");
  }
});

natsTest("unpack and the other commands log in with --creds", async () => {
  await using world = new World();
  const { hub, credsFile, issue } = await operatorHub(world);
  await issue();
  const flags = ["--server", hub.url, "--creds", credsFile];
  await world.use(skerry(["unpack", ...flags])).logged(/INFO Unpacking stream=/);
  const request = world.use(skerry(["request", "$JS.API.STREAM.NAMES", ...flags]));
  assertEquals((await request.status).code, 0, request.stderr);
  assert(JSON.parse(request.stdout).total > 0, request.stdout);
});
