import type { CutOff } from "../monitor/source.ts";
import type { Logger } from "../protocol/logger.ts";

const KEPT = 10;

/** Keeps the last slow consumers in `cutOffs`. Their log entry is all that outlasts the connection. */
export function recordingCutOffs(logger: Logger, cutOffs: CutOff[]): Logger {
  return {
    ...logger,
    warn(message, fields): void {
      logger.warn(message, fields);
      if (message !== "Cut off a slow consumer") return;
      const { cid, name, address: ip, pendingBytes } = fields!;
      cutOffs.push({ cid, name, ip, pendingBytes, time: Date.now() } as CutOff);
      if (cutOffs.length > KEPT) cutOffs.shift();
    },
  };
}
