import type { Client, ConnectOptions } from "../../mod.ts";
import type { ClientFlags } from "./client_flags.ts";
import { connectorFor } from "./connector.ts";
import { note } from "./output.ts";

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
