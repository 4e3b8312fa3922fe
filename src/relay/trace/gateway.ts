import { describe } from "../../core/message/errors.ts";
import type { Run } from "../../core/message/message_list.ts";
import type { WireText } from "../../core/message/text.ts";
import type { Origin } from "../../core/registry/origin.ts";
import type { Tap } from "../../core/registry/route.ts";
import type { AdminService } from "../../services/logs/admin.ts";
import type { Traced } from "./types.ts";

export const TRACE_SUBJECT = "$SKERRY.ADMIN.TRACE" as WireText;

/** Loads the code of tracing at the first request, which waits meanwhile. */
export class TraceGateway implements Tap {
  readonly filters = [TRACE_SUBJECT];

  readonly #traced: Traced;
  #loading: Promise<void> | undefined;
  #hasLoaded = false;
  #service: AdminService | undefined;

  constructor(traced: Traced) {
    this.#traced = traced;
  }

  select(subject: WireText): object | undefined {
    return subject === TRACE_SUBJECT ? this : undefined;
  }

  congestion(): Promise<void> | undefined {
    return this.#hasLoaded ? undefined : this.#loading ??= this.#load();
  }

  deliver(run: Run, target: object, origin: Origin): boolean {
    return this.#service?.deliver(run, target, origin) ?? false;
  }

  async close(): Promise<void> {
    this.#hasLoaded = true;
    await this.#loading;
    await this.#service?.close();
  }

  async #load(): Promise<void> {
    try {
      this.#service = (await import("./requests.ts")).serveTraces(TRACE_SUBJECT, this.#traced);
    } catch (error) {
      this.#traced.context.logger.error("Cannot load the code of trace", {
        cause: describe(error),
      });
    }
    this.#hasLoaded = true;
  }
}
