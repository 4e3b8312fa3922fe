import { toWire } from "../../core/message/text.ts";
import {
  ASIDE_DROP_PREFIX,
  ASIDE_LIST,
  ASIDE_RETRY_PREFIX,
} from "../../protocols/nats/wire/admin.ts";
import { Forwarding } from "../../services/uplink/forward/forwarding.ts";
import type { ForwardStats } from "../../services/uplink/forward/stats.ts";
import type { Uplink } from "../../services/uplink/link/uplink.ts";
import type { LogsPart, NamedLog } from "./logs.ts";
import type { Part, PartContext } from "./part.ts";

export interface ForwardPart extends Part<ForwardStats | undefined> {
  /** For an open log that has `forward`. It gives the function that joins it to the link. */
  prepare(log: NamedLog): Promise<() => void>;
}

export function startForward(
  { settings, logger }: PartContext,
  logs: LogsPart,
  link: Uplink,
): ForwardPart {
  const forwarding = new Forwarding({ link, dataDir: settings.dataDir!, logger });
  const { desk } = forwarding, { admin, creditors } = logs.service;
  return {
    async prepare([name, { forward, subjects }]): Promise<() => void> {
      const begin = await forwarding.prepare({
        ...forward!,
        name: settings.name!,
        log: logs.storageOf(name),
        subjects: subjects.map(toWire),
      });
      return () => {
        creditors.set(name, begin());
        admin.handle(ASIDE_LIST, ({ body }) => desk.list(body));
        admin.handle(ASIDE_RETRY_PREFIX, ({ name, body, by }) => desk.retry(name, body, by));
        admin.handle(ASIDE_DROP_PREFIX, ({ name, body, by }) => desk.drop(name, body, by));
      };
    },
    stats: () => forwarding.stats(),
    close: () => forwarding.close(),
  };
}
