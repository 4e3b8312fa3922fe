import type { Connections } from "../../core/broker/connections.ts";
import type { MqttServer } from "../../protocols/mqtt/server.ts";
import type { JetStreamService } from "../../services/jetstream/service.ts";
import type { Uplink } from "../../services/uplink/link/uplink.ts";
import type { PartStats } from "../stats.ts";
import type { Part, PartContext } from "./part.ts";

/** The optional parts of one relay. Each is imported only if its option is set. */
export class Parts {
  jetstream: JetStreamService | undefined;
  mqtt: MqttServer | undefined;
  uplink: Uplink | undefined;

  readonly #running: [name: keyof PartStats, part: Part<unknown>][] = [];

  async start(context: PartContext, connections: Connections): Promise<void> {
    const { settings, broker } = context, { rollups, dataDir } = settings;
    const logOptions = Object.values(settings.logs ?? {});
    // That part also checks and locks the data folder.
    const logs = (logOptions.length > 0 || settings.jetstream || (settings.mqtt && dataDir)) &&
      this.#add("logs", await (await import("./logs.ts")).startLogs(context));
    if (logs && settings.jetstream) {
      const { startJetStream } = await import("./jetstream.ts");
      this.jetstream = this.#add("jetstream", await startJetStream(context, logs));
    }
    // Before the uplink, so that stored sessions get what it brings from the first moment.
    this.mqtt = settings.mqtt &&
      this.#add("mqtt", await (await import("./mqtt.ts")).startMqtt(context, connections));
    const uplink = this.uplink = settings.uplink &&
      this.#add("uplink", await (await import("./uplink.ts")).startUplink(context));
    if (logs && uplink && logOptions.some((log) => log.forward)) {
      const { startForward } = await import("./forward.ts");
      this.#add("forward", await startForward(context, logs, uplink));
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
  }

  stats(isBrief?: boolean): PartStats {
    const all = this.#running.map(([name, part]) => [name, part.stats(isBrief)]);
    return Object.fromEntries(all.filter(([, stats]) => stats));
  }

  /** Closes all that started, the last first, even if one fails. */
  async close(): Promise<void> {
    await using closing = new AsyncDisposableStack();
    for (const [, part] of this.#running) closing.defer(() => part.close());
  }

  #add<P extends Part<unknown>>(name: keyof PartStats, part: P): P {
    this.#running.push([name, part]);
    return part;
  }
}
