import type { LogFields, Logger } from "../../../core/logger.ts";
import { describe, RelayError } from "../../../core/message/errors.ts";
import { fromWire } from "../../../core/message/text.ts";
import type { AsideSummary } from "../../../protocols/nats/wire/admin.ts";
import { NewerFormat } from "../../../io/storage/versions.ts";
import type { AsideFolder } from "./aside_folder.ts";
import { resend, type Resending } from "./aside_retry.ts";

/** A page stays well within a client's limits, whatever the subjects were. */
const PAGE_ENTRIES = 100, MAX_SHOWN_CHARS = 500;

/** One forwarded log's folder of refused messages, and what it takes to send them again. */
export interface AsideSource extends Resending {
  readonly aside: AsideFolder;
  /** Forwarding may have been waiting for room in the folder. */
  wake(): void;
}

/** Lists, retries and drops the messages that forwarding has set aside. */
export class AsideDesk {
  readonly #sources: ReadonlyMap<string, AsideSource>;
  readonly #logger: Logger;

  constructor(sources: ReadonlyMap<string, AsideSource>, logger: Logger) {
    this.#sources = sources;
    this.#logger = logger;
  }

  /** By log and offset, from after the id `after`. An empty page is the last. */
  async list(body: Record<string, unknown>): Promise<{ messages: AsideSummary[] }> {
    const { log: only, after = "" } = readFields(body, ["log", "after"]);
    const [afterLog, afterKey = ""] = after.split("/"), messages: AsideSummary[] = [];
    for (const log of only === undefined ? [...this.#sources.keys()].sort() : [only]) {
      const { aside } = this.#sourceOf(log);
      for (const key of log < afterLog ? [] : await aside.keys(log === afterLog ? afterKey : "")) {
        if (messages.length === PAGE_ENTRIES) return { messages };
        messages.push(await summarise(aside, key, `${log}/${key}`));
      }
    }
    return { messages };
  }

  /** The file goes only once the hub has its message. */
  async retry(log: string, body: Record<string, unknown>, by: LogFields): Promise<object> {
    const source = this.#sourceOf(log), { id = "" } = readFields(body, ["id"]);
    const { entry, count } = await source.aside.read(id);
    await resend(entry, id.split("-")[0], await source.aside.checkpointOf(id), source);
    await source.aside.remove(id);
    source.wake();
    this.#logger.info("The hub has taken a message that was set aside", { log, id, ...by });
    return { count };
  }

  async drop(log: string, body: Record<string, unknown>, by: LogFields): Promise<object> {
    const source = this.#sourceOf(log), { id = "" } = readFields(body, ["id"]);
    const { count } = await source.aside.read(id).catch((error) => {
      const isDamaged = error.code === "storage_failed" && !(error instanceof NewerFormat);
      if (!isDamaged) throw error;
      return { count: 1 };
    });
    await source.aside.remove(id);
    source.wake();
    this.#logger.warn("Dropped a message that was set aside", { log, id, ...by });
    return { count };
  }

  #sourceOf(log: string): AsideSource {
    const source = this.#sources.get(log);
    if (source) return source;
    const known = [...this.#sources.keys()].join(", ");
    throw new RelayError("no_such_log", `There is no forwarded log "${log}": use one of ${known}`);
  }
}

async function summarise(aside: AsideFolder, key: string, id: string): Promise<AsideSummary> {
  try {
    const { entry: { time, subject, payload }, count, reason } = await aside.read(key);
    return {
      id,
      time: new Date(time!).toISOString(),
      subject: fromWire(subject).slice(0, MAX_SHOWN_CHARS),
      count,
      bytes: payload.length,
      reason: reason.slice(0, MAX_SHOWN_CHARS),
    };
  } catch (error) {
    return { id, reason: describe(error) };
  }
}

function readFields(
  body: Record<string, unknown>,
  known: readonly string[],
): Record<string, string | undefined> {
  const wrong = Object.keys(body).find((key) =>
    !known.includes(key) || typeof body[key] !== "string"
  );
  if (wrong === undefined) return body as Record<string, string>;
  const remedy = `give only ${known.join(" and ")}, as text`;
  throw new RelayError("invalid_options", `Invalid field "${wrong}" in the request: ${remedy}`);
}
