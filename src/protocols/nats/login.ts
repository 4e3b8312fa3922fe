// What the relay does with a client's CONNECT.
import { ANYONE, type User, type Verdict } from "../../core/broker/auth.ts";
import { RELOAD } from "../../core/broker/password_checker.ts";
import { ENVELOPE_VERSION } from "../../core/message/batch/format.ts";
import { describe, NotAuthorized, ProtocolError } from "../../core/message/errors.ts";
import type { Connection } from "./connection.ts";
import type { Server } from "./server.ts";
import type { ConnectRequest } from "./wire/handshake.ts";

const CREDENTIALS = ["auth_token", "user", "pass", "nkey", "sig"] as const;

export function logIn(connection: Connection, update: ConnectRequest): void {
  // A second CONNECT keeps what the first one said, as in nats-server.
  const earlier = connection.request, request = connection.request = { ...earlier, ...update };
  // Proving the same again would let a few bytes of input cost a signature check each.
  const isSame = connection.isAdmitted &&
    CREDENTIALS.every((key) => request[key] === earlier?.[key]);
  const user = isSame ? connection.user : identify(connection, connection.greeting.peer.hostname);
  if (!(user instanceof Promise)) return admit(connection, request, user);

  const { server } = connection, users = server.users;
  connection.stopConnectTimer();
  connection.hold(
    user.then((user) => {
      // A reload during the check may have removed the user.
      if (users === server.users) admit(connection, request, user);
      else logIn(connection, {});
    }, (error) => {
      server.counters.refusedConnections++;
      server.logger.warn("Could not check a password", { cause: describe(error) });
      connection.close("Authentication Timeout");
    }).catch((error) => connection.fail(error)),
  );
}

/** Judges all who are logged in by the users as they are now. */
export async function logAllInAgain(server: Server): Promise<void> {
  const { users, connections } = server;
  const admitted = [...connections].filter((connection) => connection.isAdmitted);
  // Changed bcrypt hashes go last and one at a time, so that they hold up no other verdict.
  const { quick = [], slow = [] } = Object.groupBy(
    admitted,
    ({ request = {} }) => users?.isSlowToJudge(request) ? "slow" : "quick",
  );
  for (const connection of [...quick, ...slow]) {
    if (!connections.has(connection)) continue;
    let user = identify(connection, RELOAD);
    if (user instanceof Promise) user = await user.catch(() => undefined);
    // A later reload judges them all anew.
    if (users !== server.users) break;
    if (user) connection.become(user);
    else if (connections.has(connection)) connection.fail(new NotAuthorized());
  }
}

function identify(connection: Connection, asker: string): Verdict {
  const { server, greeting, request = {} } = connection;
  const users = server.usersFor(greeting);
  return users ? users.identify(request, greeting.nonce, asker) : ANYONE;
}

function admit(connection: Connection, request: ConnectRequest, user: User | undefined): void {
  if (!user) throw new NotAuthorized();
  if (![0, 1].includes(request.protocol ?? 0)) throw new ProtocolError("Invalid Client Protocol");
  if (request.no_responders && !request.headers) {
    throw new ProtocolError("no responders requires headers support");
  }
  connection.verbose = request.verbose ?? true;
  connection.pedantic = request.pedantic ?? true;
  connection.echo = request.echo ?? true;
  connection.takesHeaders = request.headers ?? false;
  connection.takesEnvelopes = (request.skerry_envelope ?? 0) >= ENVELOPE_VERSION;
  connection.wantsNoResponders = request.no_responders ?? false;
  connection.become(user);
  connection.acknowledge();
}
