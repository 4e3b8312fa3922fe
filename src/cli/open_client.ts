// Turns a command's flags into a connection.
import { type Client, connect, type ConnectOptions } from "../../mod.ts";
import { isUserSeed } from "../protocols/nats/wire/nkey.ts";
import type { ClientFlags } from "./client_flags.ts";
import { note } from "./output.ts";

const FLAG_OF_OPTION = {
  'option "servers"': "--server or NATS_URL",
  ' as the first argument, as in connect("nats://127.0.0.1:4222", options)':
    ", such as nats://127.0.0.1:4222",
  credsFile: "--creds",
  "tls.caFile": "--tlsca",
  "tls.certFile": "--tlscert",
  "tls.keyFile": "--tlskey",
  "tls.first": "--tlsfirst",
};

/** Checks the flags now, and gives a function that connects by them. */
export async function connectorFor(
  flags: ClientFlags,
): Promise<(options: ConnectOptions) => Promise<Client>> {
  const { server, nkey, creds: credsFile } = flags;
  const { tlsca: caFile, tlscert: certFile, tlskey: keyFile, tlsfirst: first } = flags;
  if (nkey && credsFile) throw new Error("Give --creds or --nkey, not both");
  if (!certFile !== !keyFile) throw new Error("Give both --tlscert and --tlskey");
  const usesTls = (caFile ?? certFile ?? keyFile ?? first) !== undefined;
  const tls = usesTls ? { caFile, certFile, keyFile, first } : undefined;
  const nkeySeed = nkey === undefined ? undefined : await readSeed(nkey);
  // The client's own default prints a stack trace.
  const onError = (error: Error): void => note(`warning: ${error.message}`);
  return (options) =>
    connect(server, { onError, ...options, tls, nkeySeed, credsFile }).catch(nameFlags);
}

/** No message quotes `path`, which may be the seed itself, given by mistake. */
async function readSeed(path: string): Promise<string> {
  const text = await Deno.readTextFile(path).catch((error) => {
    throw new Error(`Cannot read the file of --nkey (${error.name}). Give the path of a seed file`);
  });
  const seed = text.split(/\s+/).find(isUserSeed);
  if (seed) return seed;
  throw new Error("The file of --nkey holds no user's seed, which starts with SU");
}

/** The client's errors name its options, which the user knows as flags. */
function nameFlags(error: Error): never {
  for (const [option, flag] of Object.entries(FLAG_OF_OPTION)) {
    error.message = error.message.replaceAll(option, flag);
  }
  throw error;
}

function report(error: Error): void {
  note(`error: ${error.message}`);
  Deno.exitCode = 1;
}

/**
 * Connects for a command. An error from the server, such as a refused publish, is shown at once and
 * makes the exit status 1. So does a broken link, as messages may have been lost with it.
 */
export async function openClient(flags: ClientFlags, options?: ConnectOptions): Promise<Client> {
  const connect = await connectorFor(flags);
  const client = await connect({
    name: "skerry",
    onError: report,
    onStatus(status, cause): void {
      if (status === "connected") note("Connected again");
      if (status !== "reconnecting") return;
      note(`Reconnecting, and messages may be lost: ${cause?.message ?? "the link broke"}`);
      Deno.exitCode = 1;
    },
    ...options,
  });
  // If this threw after the command had, the user would see neither cause, only a SuppressedError.
  return Object.assign(client, { [Symbol.asyncDispose]: () => client.close().catch(report) });
}
