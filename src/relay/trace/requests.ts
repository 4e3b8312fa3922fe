import * as v from "valibot";
import type { Connection } from "../../core/broker/connection.ts";
import { RelayError } from "../../core/message/errors.ts";
import { Directory } from "../../io/storage/directory.ts";
import { realDisk } from "../../io/storage/disk.ts";
import { AdminService } from "../../services/logs/admin.ts";
import { Answers } from "../../services/logs/answers.ts";
import { trace } from "./trace.ts";
import type { Traced } from "./types.ts";

const LOOPBACK = /^((::ffff:)?127\.|::1$)/;

const questionSchema = v.strictObject({
  subject: v.string(),
  as: v.optional(v.string()),
  user: v.optional(v.string()),
});

/** Answers `skerry trace`, under the guard that a purge has. */
export function serveTraces(subject: string, traced: Traced): AdminService {
  const { settings: { dataDir }, broker, logger, disk = realDisk } = traced.context;
  const folder = dataDir === undefined ? undefined : new Directory(disk, dataDir);
  const service = new AdminService(new Answers(broker), logger, folder);
  service.welcomes = isLoopbackGuest;
  service.handle(subject, ({ body, isGuest }) => {
    if (v.is(questionSchema, body)) {
      return trace(traced, body, { clients: !isGuest, rules: !isGuest });
    }
    const remedy = "give subject, and perhaps as and user, each as text";
    throw new RelayError("invalid_options", `Invalid request: ${remedy}`);
  });
  return service;
}

/** A relay with no users may have no administrator, so clients on its own machine may trace too. */
function isLoopbackGuest(
  { needsLogin, protocol, peer: { transport, hostname } }: Connection,
): boolean {
  const isDirect = protocol === "nats" && (transport === "tcp" || transport === "tls");
  return !needsLogin && isDirect && LOOPBACK.test(hostname);
}
