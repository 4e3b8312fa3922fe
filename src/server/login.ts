// What the relay does with a client's CONNECT.
import { ENVELOPE_VERSION } from "../batch/format.ts";
import { describe, NotAuthorized, ProtocolError } from "../protocol/errors.ts";
import type { ConnectRequest } from "../protocol/handshake.ts";
import { ANYONE, type User } from "./auth.ts";
import type { Connection } from "./connection.ts";

export function logIn(connection: Connection, update: ConnectRequest): void {
  // A second CONNECT keeps what the first one said, as in nats-server.
  const request = connection.request = { ...connection.request, ...update };
  const user = identify(connection);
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

/** Judges a connection that is logged in by the users as they are now. */
export async function logInAgain(connection: Connection): Promise<void> {
  const { users } = connection.server;
  const user = await Promise.resolve(identify(connection)).catch(() => undefined);
  if (users !== connection.server.users) return;
  if (user) connection.become(user);
  else connection.fail(new NotAuthorized());
}

function identify(connection: Connection): User | undefined | Promise<User | undefined> {
  const { server, greeting, request = {} } = connection;
  const users = server.usersFor(greeting);
  return users ? users.identify(request, greeting.nonce) : ANYONE;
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
