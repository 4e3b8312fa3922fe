import { type Command, InvalidArgumentError } from "commander";
import { startRelay } from "../../mod.ts";

interface ServeFlags {
  addr?: string;
  port?: number;
  name?: string;
  auth?: string;
  user?: string;
  pass?: string;
}

function parsePort(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65535) return Number(text);
  throw new InvalidArgumentError("Give a port from 0 to 65535.");
}

export function addServeCommand(program: Command): void {
  program.command("serve")
    .description("Run a relay")
    .option("-a, --addr <host>", "address to listen on (default: 127.0.0.1)")
    .option("-p, --port <port>", "port to listen on (default: 4222)", parsePort)
    .option("-n, --name <name>", "name of this relay")
    .option("--auth <token>", "token that clients must give")
    .option("--user <user>", "user name that clients must give")
    .option("--pass <password>", "password of that user")
    .addHelpText("after", "\nExample:\n  skerry serve --port 4222 --auth s3cret")
    .action(serve);
}

async function serve({ addr, port, name, auth: token, user, pass }: ServeFlags): Promise<void> {
  const auth = (token ?? user ?? pass) === undefined ? undefined : { token, user, password: pass };
  const stop = Promise.withResolvers<void>();
  for (const signal of ["SIGINT", "SIGTERM"] as const) Deno.addSignalListener(signal, stop.resolve);
  await using _relay = await startRelay({
    hostname: addr,
    port,
    name,
    auth,
    logging: { level: "info" },
  });
  await stop.promise;
}
