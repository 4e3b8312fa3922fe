// A trace as the dashboard and `skerry trace` show it.
import type { Table } from "../../services/monitor/table.ts";
import type { Trace } from "./types.ts";

export function traceTable({ subject, topic, verdict, steps }: Trace): Table {
  return {
    title: verdict,
    note: topic === undefined
      ? `subject ${subject}`
      : `topic ${topic}, which is subject ${subject}`,
    words: ["Where", "Name", "Passes", "Why"],
    numbers: [],
    rows: steps.map(({ kind, name, outcome, why }) => ({
      level: outcome === "no" || outcome === "later" ? "warning" : "ok",
      cells: [kind, name, outcome, why],
    })),
  };
}
