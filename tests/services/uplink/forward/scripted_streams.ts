// JetStream played by a client of a plain nats-server, for answers that only other versions give.
import { connect } from "@nats-io/transport-node";
import { matches } from "../../../../src/core/message/subject.ts";
import { startNatsServer } from "../../../support/nats_server.ts";
import { freePort } from "../../../support/processes.ts";

/**
 * One stream, "S". `script(message)` may give the answer to a publish in place of storing it.
 * `arrivals` has the id of every publish, and `stored` the messages that were kept.
 */
export async function startScriptedHub(subjects, script) {
  await using stack = new AsyncDisposableStack();
  const leafPort = freePort(), stored = [], arrivals = [];
  const config = `leafnodes { listen: "127.0.0.1:${leafPort}" }`;
  const server = stack.use(await startNatsServer({ config }));
  const nc = await connect({ servers: server.url });
  stack.defer(() => nc.close());
  const serve = (subject, answer) =>
    nc.subscribe(subject, { callback: (_, m) => void m.respond(JSON.stringify(answer(m))) });
  const api = (endpoint, answer) =>
    serve(`$JS.API.STREAM.${endpoint}`, (m) => ({ type: "io.nats.jetstream.api", ...answer(m) }));
  const idOf = (message) => message.headers?.get("Nats-Msg-Id");

  api("NAMES", () => ({ streams: ["S"] }));
  api("INFO.S", () => ({
    created: "then",
    config: { subjects },
    state: { first_seq: 1, last_seq: stored.length },
  }));
  api("MSG.GET.S", (request) => {
    const { seq, next_by_subj: filter } = request.json();
    const at = stored.findIndex(({ subject }, i) => i + 1 >= seq && matches(filter, subject));
    if (at < 0) return { error: { err_code: 10037 } };
    const hdrs = btoa(`NATS/1.0\r\nNats-Msg-Id: ${idOf(stored[at])}\r\n\r\n`);
    return { message: { seq: at + 1, hdrs } };
  });
  for (const subject of subjects) {
    serve(subject, (message) => {
      arrivals.push(idOf(message));
      return { stream: "S", ...script(message) ?? { seq: stored.push(message) } };
    });
  }
  await nc.flush();
  const owned = stack.move();
  return { leafPort, stored, arrivals, [Symbol.asyncDispose]: () => owned.disposeAsync() };
}
