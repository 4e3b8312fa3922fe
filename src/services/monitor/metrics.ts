import { Counter, Gauge, Registry } from "prom-client";
import { CONSUMER, STREAM } from "./catalogue.ts";
import type { Clients } from "./clients.ts";
import { levelOf, problemsOf } from "./health.ts";
import type { Snapshot } from "./monitor.ts";

/** The snapshot in Prometheus's text format. No label names a client or a subject. */
export async function metrics(snapshot: Snapshot, clients: Clients): Promise<Response> {
  const registry = new Registry(), { identity, stats } = snapshot;
  function put(name: string, help: string, value: number, labels: Record<string, string> = {}) {
    const options = { name, help, labelNames: Object.keys(labels), registers: [registry] };
    const metric = registry.getSingleMetric(name) as Counter | Gauge | undefined ??
      (name.endsWith("_total") ? new Counter(options) : new Gauge(options));
    metric.inc(labels, value);
  }

  const { name = "", version } = identity, healthy = levelOf(problemsOf(snapshot)) !== "error";
  put("skerry_info", "The relay's name and version", 1, { name, version });
  put("skerry_healthy", "1 while /healthz answers 200", Number(healthy));
  put("skerry_start_timestamp_seconds", "When the relay started", snapshot.startedAt / 1000);
  put("skerry_lagging_connections", "Clients that are falling behind", snapshot.laggingClients);
  put("process_resident_memory_bytes", "Resident memory", snapshot.memoryBytes);
  for (const [protocol, count] of Object.entries(clients.byProtocol)) {
    put("skerry_protocol_connections", "Clients connected, by protocol", count, { protocol });
  }
  if (stats.uplink) {
    put("skerry_uplink_up", "1 while the link is up", Number(stats.uplink.state === "up"));
  }
  for (const [log, { diskError }] of Object.entries(stats.logs ?? {})) {
    put("skerry_log_disk_error", "1 while writes fail", Number(!!diskError), { log });
  }
  if (stats.mqtt) {
    put("skerry_mqtt_disk_error", "1 while writes fail", Number(!!stats.mqtt.diskError));
  }
  for (const [log, { state }] of Object.entries(stats.forward ?? {})) {
    const waiting = Number(state === "waiting");
    put("skerry_forward_waiting", "1 while the hub does not take the data", waiting, { log });
  }
  for (const [stream, { state }] of Object.entries(stats.mirrors ?? {})) {
    const waiting = Number(state === "waiting");
    put("skerry_mirror_waiting", "1 while the link is up and nothing can be copied", waiting, {
      stream,
    });
  }
  for (const { metric, meaning, value, log, label } of snapshot.readings) {
    put(metric, meaning, value, log === undefined ? {} : { [label]: log });
  }
  const putAll = (
    table: typeof STREAM,
    prefix: string,
    of: object,
    labels: Record<string, string>,
  ): void => {
    for (const [key, [name, help]] of Object.entries(table)) {
      put(prefix + name, help, Reflect.get(of, key), labels);
    }
  };
  for (const [stream, state] of Object.entries(stats.jetstream?.streams ?? {})) {
    put("skerry_stream_disk_error", "1 while writes fail", Number(!!state.diskError), { stream });
    putAll(STREAM, "skerry_stream_", state, { stream });
    for (const [consumer, each] of Object.entries(state.consumers)) {
      putAll(CONSUMER, "skerry_consumer_", each, { stream, consumer });
    }
  }
  return new Response(await registry.metrics(), {
    headers: { "content-type": registry.contentType },
  });
}
