import type { ClientInfo } from "./clients.ts";
import { bytes, count, span } from "./format.ts";
import type { Snapshot } from "./monitor.ts";
import type { Query } from "./query.ts";
import type { Source } from "./source.ts";
import { finderOf, PAGE_ROWS, paged, pageOf, shorten, type Table } from "./table.ts";

const SHOWN_SUBJECTS = 2;

export function connections({ now }: Snapshot, query: Query, { clients }: Source): Table {
  const finds = finderOf(query.text("search"));
  const where = finds && ((client: ClientInfo, filters: Iterable<string>): boolean => {
    const { cid, name, user, protocol } = client;
    return finds([`#${cid}`, name, user, protocol, placeOf(client), ...filters].join(" "));
  });
  // Those that are behind matter most. The rest go by age, so that a page holds still.
  const listing = { order: "behind", state: "open", maxListedEach: SHOWN_SUBJECTS, where } as const;
  const listFrom = (offset: number) => clients.list({ ...listing, offset, limit: PAGE_ROWS });
  const first = listFrom(0);
  const { offset, ...page } = pageOf("Connections", first.total, "any that lag first", query);
  return {
    note: "",
    ...page,
    words: ["Client", "Protocol", "From", "Subscribed to"],
    numbers: ["Pending", "Published", "Received", "Age"],
    rows: (offset > 0 ? listFrom(offset) : first).items.map((client) => ({
      level: client.isLagging ? "warning" : "ok",
      cells: [
        clientName(client) + (client.user ? ` (${shorten(client.user)})` : ""),
        client.protocol.toUpperCase(),
        placeOf(client),
        subjectsOf(client),
        bytes(client.pendingBytes),
        count(client.inMsgs),
        count(client.outMsgs),
        span(now - client.startedAt),
      ],
    })),
  };
}

export function cutOffs({ now }: Snapshot, query: Query, { clients }: Source): Table {
  const rows = clients.recentCutOffs.toReversed().map((each) => ({
    cells: [clientName(each), each.ip, bytes(each.pendingBytes), `${span(now - each.time)} ago`],
  }));
  const columns = { words: ["Client", "From"], numbers: ["Was behind by", "Cut off"] };
  return paged({ title: "Slow consumers", ...columns, rows }, "the latest first", query);
}

function clientName({ cid, name }: { cid: number; name: string | undefined }): string {
  return `#${cid} ${shorten(name ?? "")}`.trim();
}

function placeOf({ transport, ip }: ClientInfo): string {
  return transport === "local" ? "in process" : `${ip} ${transport}`;
}

function subjectsOf({ listed, subscriptions }: ClientInfo): string {
  const shown = listed.map(({ subject }) => shorten(subject)), more = subscriptions - shown.length;
  return [...shown, ...more > 0 ? [`+${count(more)}`] : []].join(" ") || "–";
}
