import { type Command, InvalidArgumentError } from "commander";
import { isValidFilter } from "../core/message/subject.ts";
import { toWire } from "../core/message/text.ts";
import { createLogger } from "../relay/logger.ts";
import { clientCommand, type ClientFlags, parseCount } from "./client_flags.ts";
import { connectorFor } from "./open_client.ts";

interface UnpackFlags extends ClientFlags {
  allow?: string[];
  live?: boolean;
  replicas: number;
}

function addFilter(filter: string, filters: string[] = []): string[] {
  if (isValidFilter(filter)) return [...filters, filter];
  throw new InvalidArgumentError('Give a subject such as "sensor.>".');
}

export function addUnpackCommand(program: Command): void {
  clientCommand(program, "unpack", ["skerry unpack --server nats://app:secret@hub:4222"])
    .description("Beside the hub, turn what relays forward in packed mode back into messages")
    .option(
      "--allow <filter>",
      "subjects that relays may send, with {name} for the sender (default: all)",
      addFilter,
    )
    .option("--live", "give what no stream takes to plain subscribers, instead of waiting")
    .option("--replicas <count>", "replicas of the two streams that it creates", parseCount, 1)
    .action(unpack);
}

async function unpack(flags: UnpackFlags): Promise<void> {
  const connect = await connectorFor(flags);
  const { runUnpacker } = await import("../hub/unpack/unpacker.ts");
  const logger = createLogger({ level: "info", format: "text" }), stop = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"] as const) {
    Deno.addSignalListener(signal, () => stop.abort());
  }
  const dial = () =>
    connect({
      name: "skerry unpack",
      reconnect: false,
      onError: ({ message }) => logger.warn("The connection reports an error", { cause: message }),
    });
  await runUnpacker(dial, {
    allow: (flags.allow ?? [">"]).map(toWire),
    live: flags.live ?? false,
    replicas: flags.replicas,
    logger,
    signal: stop.signal,
  });
}
