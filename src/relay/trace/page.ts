import { RelayError } from "../../core/message/errors.ts";
import { printable } from "../../core/message/text.ts";
import type { Gate } from "../../services/monitor/gate.ts";
import type { Query } from "../../services/monitor/query.ts";
import type { Table } from "../../services/monitor/table.ts";
import { traceTable } from "./report.ts";
import { trace } from "./trace.ts";
import type { Traced } from "./types.ts";

/** A wrong question is an ordinary answer, since the page takes any HTTP error for an outage. */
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
    // Any reader of the monitor sees clients. Permissions need its token, or a loopback address.
    const sight = { clients: true, rules: !gate.isOpenToNetwork };
    const table = traceTable(await trace(traced, question, sight));
    const rows = table.rows.map((row) => ({ ...row, cells: row.cells.map(printable) }));
    return { table: { ...table, note: printable(table.note!), rows } };
  } catch (error) {
    if (error instanceof RelayError) return { mistake: error.message };
    throw error;
  }
}
