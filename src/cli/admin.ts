// What the commands that mend a running relay share.
import { join } from "node:path";
import type { Command } from "commander";
import { RelayError } from "../../mod.ts";
import { readAnswer } from "../client/log_api.ts";
import { describe } from "../core/message/errors.ts";
import { realDisk } from "../io/storage/disk.ts";
import { newPassName } from "../protocols/nats/wire/admin.ts";
import { clientCommand, type ClientFlags, parseDuration } from "./client_flags.ts";
import { connectorFor } from "./open_client.ts";

export interface AdminFlags extends ClientFlags {
  data?: string;
  timeout?: number;
}

export interface Admin extends AsyncDisposable {
  ask(subject: string, body: object): Promise<Record<string, unknown>>;
}

/** The relay may have to read a whole log, or wait for the hub. */
const TIMEOUT_MS = 120_000;

export function adminCommand(parent: Command, name: string, examples: string[]): Command {
  return clientCommand(parent, name, examples)
    .option("--data <dir>", "the relay's data folder: who may write there needs no permission")
    .option(
      "--timeout <duration>",
      "how long to wait for each answer (default: 2m)",
      parseDuration,
    );
}

/** `unserved` is the error for a server that has nobody to answer. */
export async function openAdmin(
  flags: AdminFlags,
  unserved: string = "This server has no logs, or is an older release",
): Promise<Admin> {
  const { data, timeout: timeoutMs = TIMEOUT_MS } = flags;
  const client = await (await connectorFor(flags))({ name: "skerry admin" });
  return {
    async ask(subject: string, body: object): Promise<Record<string, unknown>> {
      await using pass = data === undefined ? undefined : await writePass(data);
      const request = JSON.stringify({ ...body, pass: pass?.name });
      const answer = await client.request(subject, request, { timeoutMs })
        .catch((error) => explain(error, unserved));
      return readAnswer(answer.data);
    },
    [Symbol.asyncDispose]: () => client.close().catch(() => {}),
  };
}

/** It is empty, so that a full disk has room for it. */
async function writePass(dataDir: string): Promise<AsyncDisposable & { name: string }> {
  const name = newPassName(), path = join(dataDir, name);
  await Deno.writeFile(path, new Uint8Array(0), { createNew: true }).catch((error) => {
    throw new Error(`Cannot write to the folder of --data: ${describe(error)}`);
  });
  // The relay deletes one that it has accepted.
  return { name, [Symbol.asyncDispose]: () => realDisk.remove(path) };
}

function explain(error: unknown, unserved: string): never {
  const code = error instanceof RelayError && error.code;
  if (code === "no_responders") throw new Error(unserved);
  if (code !== "timeout") throw error;
  throw new Error("The relay has not answered, and may still do it: see its output");
}

/** A name becomes a token of a subject. */
export function checkLogName(name: string): string {
  if (/^[\w-]{1,128}$/.test(name)) return name;
  throw new Error(`There is no log "${name}": a name has letters, digits, _ and - only`);
}
