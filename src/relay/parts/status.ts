import type { Monitor } from "../../services/monitor/monitor.ts";
import { Reporter } from "../../services/status/reporter.ts";
import { statusOf } from "../../services/status/status.ts";
import type { Uplink } from "../../services/uplink/link/uplink.ts";

export function startStatus(link: Uplink, monitor: Monitor): Reporter {
  return new Reporter(link, () => statusOf(monitor.snapshot()));
}
