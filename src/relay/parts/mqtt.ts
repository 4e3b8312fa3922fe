import type { Connections } from "../../core/broker/connections.ts";
import { realDisk } from "../../io/storage/disk.ts";
import { MqttServer } from "../../protocols/mqtt/server.ts";
import { Sessions } from "../../protocols/mqtt/state/sessions.ts";
import { Store } from "../../protocols/mqtt/state/store.ts";
import type { PartContext } from "./part.ts";

/** The journal is read into memory at a start, so under a budget it may gather less history. */
const MAX_SLACK_BYTES = 32 << 20;

/** Takes up the stored sessions and retained messages. The data directory must be locked. */
export async function startMqtt(
  context: PartContext,
  connections: Connections,
): Promise<MqttServer> {
  const { settings: { mqtt, dataDir }, broker, logger, nats, disk = realDisk } = context;
  const journal = dataDir === undefined
    ? undefined
    : await (await import("../../protocols/mqtt/state/journal.ts")).Journal.open(
      `${dataDir}/mqtt`,
      {
        logger,
        disk,
        backlogBytes: broker.limits.shares.logBacklogBytes,
        slackBytes: Math.min(MAX_SLACK_BYTES, mqtt!.maxQueuedBytes),
      },
    );
  const sessions = new Sessions(new Store(broker, mqtt!, journal));
  try {
    const { restore } = await import("../../protocols/mqtt/state/restore.ts");
    if (journal) await restore(sessions, journal);
  } catch (error) {
    await journal?.close();
    throw error;
  }
  const server = new MqttServer(sessions, connections);
  for (const name of ["mqtt", "mqttv3.1"]) nats.subprotocols.set(name, server.open);
  return server;
}
