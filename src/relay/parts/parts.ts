import type { Connections } from "../../core/broker/connections.ts";
import type { MqttServer } from "../../protocols/mqtt/server.ts";
import type { JetStreamService } from "../../services/jetstream/service.ts";
import type { Uplink } from "../../services/uplink/link/uplink.ts";
import type { PartStats } from "../stats.ts";
import type { ForwardPart } from "./forward.ts";
import type { LogsPart } from "./logs.ts";
import type { Part, PartContext } from "./part.ts";

/** The order of starting. Parts close in reverse, also those that a reload has added later. */
const ORDER = ["logs", "jetstream", "mqtt", "uplink", "forward", "mirrors", "rollups"] as const;

/** The optional parts of one relay. Each is imported only if its option is set. */
export class Parts {
  jetstream: JetStreamService | undefined;
  mqtt: MqttServer | undefined;
  uplink: Uplink | undefined;

  readonly #running: { -readonly [Name in keyof PartStats]: Part<unknown> } = {};

  get logs(): LogsPart | undefined {
    return this.#running.logs as LogsPart | undefined;
  }

  get forward(): ForwardPart | undefined {
    return this.#running.forward as ForwardPart | undefined;
  }

  async start(context: PartContext, connections: Connections): Promise<void> {
    const { settings, broker } = context, { rollups, dataDir } = settings;
    const named = Object.entries(settings.logs ?? {});
    // JetStream and MQTT need the logs' part too, since it checks and locks the data folder.
    const logs = (named.length > 0 || settings.jetstream || (settings.mqtt && dataDir)) &&
      await this.addLogs(context);
    if (logs) await logs.start();
    if (logs && settings.jetstream) {
      const { startJetStream } = await import("./jetstream.ts");
      this.jetstream = this.#add("jetstream", await startJetStream(context, logs));
    }
    // Before the uplink, so that stored sessions get what it brings from the first moment.
    this.mqtt = settings.mqtt &&
      this.#add("mqtt", await (await import("./mqtt.ts")).startMqtt(context, connections));
    const uplink = this.uplink = settings.uplink &&
      this.#add("uplink", await (await import("./uplink.ts")).startUplink(context));
    for (const log of named.filter(([, { forward }]) => forward)) {
      const begin = await (this.forward ?? await this.addForward(context)).prepare(log);
      begin();
    }
    // After forwarding, which knows this site's own messages when a mirror brings them back.
    if (logs && uplink && this.jetstream) {
      const { startMirrors } = await import("./mirrors.ts");
      this.#add("mirrors", await startMirrors(context, logs, this.jetstream, uplink));
    }
    // Last, so that the summaries it publishes as it starts and closes are logged and forwarded.
    if (rollups) {
      const { RollupService } = await import("../../services/rollup/service.ts");
      const directory = dataDir === undefined ? undefined : `${dataDir}/rollups`;
      this.#add("rollups", await RollupService.start({ rules: rollups, broker, directory }));
    }
    // Only now, since a stored session draws the hub's messages from the link's first moment.
    uplink?.start();
  }

  async addLogs(context: PartContext): Promise<LogsPart> {
    return this.#add("logs", new (await import("./logs.ts")).LogsPart(context));
  }

  async addForward(context: PartContext): Promise<ForwardPart> {
    const { startForward } = await import("./forward.ts");
    return this.#add("forward", startForward(context, this.logs!, this.uplink!));
  }

  /** Takes back a part that a reload has added, when a later step of that reload fails. */
  async remove(name: "logs" | "forward"): Promise<void> {
    const part = this.#running[name];
    delete this.#running[name];
    await part?.close();
  }

  stats(isBrief?: boolean): PartStats {
    const all = ORDER.map((name) => [name, this.#running[name]?.stats(isBrief)]);
    return Object.fromEntries(all.filter(([, stats]) => stats));
  }

  /** Closes all that started, the last first, even if one fails. */
  async close(): Promise<void> {
    await using closing = new AsyncDisposableStack();
    for (const name of ORDER) closing.defer(() => this.#running[name]?.close());
  }

  #add<P extends Part<unknown>>(name: typeof ORDER[number], part: P): P {
    return this.#running[name] = part;
  }
}
