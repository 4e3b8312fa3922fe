// The two clients behind one interface, so that both run the very same loads.
import { connect as connectStock } from "@nats-io/transport-node";
import { connect } from "../../mod.ts";

export interface Contender extends AsyncDisposable {
  publish(subject: string, data: Uint8Array): void;
  flush(): Promise<void>;
  subscribe(
    subject: string,
    decode: (bytes: Uint8Array) => number,
    take: (n: number) => void,
  ): void;
  echo(subject: string): void;
  request(subject: string, data: Uint8Array): Promise<{ data: Uint8Array }>;
}

export type Open = (url: string) => Promise<Contender>;

export const openSkerry: Open = async (url) => {
  const client = await connect(url, { reconnect: false });
  return {
    publish: (subject, data) => client.publish(subject, data),
    flush: () => client.flush(),
    subscribe: (subject, decode, take) =>
      client.subscribe(subject, (m) => take(m.data), { decode }),
    echo: (subject) => client.subscribe(subject, (m) => m.respond(m.data)),
    request: (subject, data) => client.request(subject, data),
    [Symbol.asyncDispose]: () => client.close(),
  };
};

/** At its quickest: callbacks in place of iterators, and no stack trace for each request. */
export const openStock: Open = async (url) => {
  const client = await connectStock({ servers: url, reconnect: false, noAsyncTraces: true });
  return {
    publish: (subject, data) => client.publish(subject, data),
    flush: () => client.flush(),
    subscribe: (subject, decode, take) =>
      client.subscribe(subject, { callback: (_error, m) => take(decode(m.data)) }),
    echo: (subject) =>
      client.subscribe(subject, { callback: (_error, m) => void m.respond(m.data) }),
    request: (subject, data) => client.request(subject, data, { timeout: 5000 }),
    [Symbol.asyncDispose]: () => client.close(),
  };
};
