import { RelayError } from "../../core/message/errors.ts";
import { printable } from "../../core/message/text.ts";
import type { Gate } from "../../services/monitor/gate.ts";
import type { Query } from "../../services/monitor/query.ts";
import type { Table } from "../../services/monitor/table.ts";
import { traceTable } from "./report.ts";
import { trace } from "./trace.ts";
import type { Traced } from "./types.ts";

/** For the dashboard, which would take a status of 400 for a relay that does not answer. */
export async function tracePage(
  traced: Traced,
  query: Query,
  gate: Pick<Gate, "isOpenToNetwork">,
): Promise<{ table: Table } | { mistake: string }> {
  const question = {
    subject: query.text("subject") ?? "",
    as: query.text("as"),
    user: query.text("user"),
  };
  try {
    // A monitor has always shown clients. The rules are for those who had to get past something.
    const sight = { clients: true, rules: !gate.isOpenToNetwork };
    const table = traceTable(await trace(traced, question, sight));
    const rows = table.rows.map((row) => ({ ...row, cells: row.cells.map(printable) }));
    return { table: { ...table, note: printable(table.note!), rows } };
  } catch (error) {
    if (error instanceof RelayError) return { mistake: error.message };
    throw error;
  }
}
