// The parsers of what Skerry has stored, beside that of segments.
import { rollupStateTarget, smallFileTarget } from "./checked_json.ts";
import { journalTarget } from "./journal.ts";
import { mqttEventsTarget, mqttPackedTarget } from "./mqtt_events.ts";
import { mqttRestoreTarget } from "./mqtt_restore.ts";
import { tableTarget } from "./table.ts";

export const STORED_TARGETS = {
  journal: journalTarget,
  table: tableTarget,
  "small-file": smallFileTarget,
  "rollup-state": rollupStateTarget,
  "mqtt-events": mqttEventsTarget,
  "mqtt-packed": mqttPackedTarget,
  "mqtt-restore": mqttRestoreTarget,
};
