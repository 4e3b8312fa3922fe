// Tools that were written for nats-server's monitor send its parameters.
import { assertEquals } from "../../support/assert.ts";
import { natsTest, startNatsServer } from "../../support/nats_server.ts";
import { freePort } from "../../support/processes.ts";
import { pub, RawClient } from "../../support/raw_client.ts";
import { until } from "../../support/wait.ts";
import { monitored } from "./harness.ts";

const each = (name, values) => values.split(" ").map((value) => `${name}=${value}`);
const FLAGS = "1 t T TRUE true True 0 f F FALSE false False maybe";
const PAGES = [
  ...each("limit", "-1 0 %2B1 1.5 9223372036854775807"),
  ...each("offset", "-3 1 99 x"),
];
const QUERIES = {
  connz: [
    ...PAGES,
    ...each("subs", `${FLAGS} detail DETAIL`),
    ...each("sort", "cid start subs msgs_from bytes_from uptime stop reason size"),
    ...each("state", "open closed CLOSED any all some"),
    ...each("state=closed&sort", "stop reason"),
    ...each("cid", "0 -1 18446744073709551615"),
    ...each("auth", "1 T false"),
    ...each("acc", "$G other"),
    ...each("user", "ann nobody"),
    "mqtt_client=m",
  ],
  subsz: [
    ...each("subs", FLAGS),
    ...each("subs=1&acc=$G&test", "a.b b.2 none a.*"),
    "subs=1&acc=other",
  ],
  leafz: ["subs=T", "acc=$G"],
  healthz: ["js-enabled-only=true", "js-server-only=1", "js-meta-only=t", "details=true"],
};

natsTest("Each of nats-server's parameters selects what it selects there", async () => {
  async function observe(port, url) {
    const json = async (path) => (await fetch(`${url}/${path}`)).json();
    const join = (name, user, subs) => RawClient.connect(port, subs, { name, user, pass: "p" });
    using _first = await join("first", "ann", "SUB a.* workers 7\r\nUNSUB 7 50\r\n");
    // Connections that start in one millisecond have the same age.
    const joined = Date.now();
    await until(() => Date.now() > joined + 1);
    using second = await join("second", "bob", "SUB b.1 1\r\nSUB b.2 2\r\n");
    await second.exchange(pub("a.b", "12345"));
    (await join("gone", "ann", ""))[Symbol.dispose]();
    await until(async () => (await json("connz?state=closed")).num_connections === 1);

    const detail = ({ subject, qgroup, sid, msgs, max }) =>
      [subject, qgroup, sid, msgs, max].join();
    const seen = {};
    for (const [route, queries] of Object.entries(QUERIES)) {
      for (const path of queries.map((query) => `${route}?${query}`)) {
        const response = await fetch(`${url}/${path}`), text = await response.text();
        const { connections, subscriptions_list: list = [] } = response.ok ? JSON.parse(text) : {};
        seen[path] = [
          response.status,
          list.filter(({ subject }) => /^[ab]\./.test(subject)).map(detail).sort(),
          (connections ?? []).map((each) => [
            each.name,
            each.reason,
            each.subscriptions_list?.sort(),
            each.subscriptions_list_detail?.map(detail).sort(),
          ]),
        ];
      }
    }
    return seen;
  }
  const httpPort = freePort();
  await using nats = await startNatsServer({
    config: `http: "127.0.0.1:${httpPort}"
      authorization { users: [{ user: ann, password: p }, { user: bob, password: p }] }`,
  });
  const users = ["ann", "bob"].map((user) => ({ user, password: "p" }));
  await using relay = await monitored({ auth: { users } });
  const ours = await observe(relay.port, relay.monitorUrl);
  const theirs = await observe(nats.port, `http://127.0.0.1:${httpPort}`);
  for (const path in theirs) assertEquals(ours[path], theirs[path], path);
  assertEquals(ours["connz?subs=detail"][2][0][3], ["a.*,workers,7,1,50"]);
});

Deno.test("Connections are sorted by their last activity, and few closed ones are kept", async () => {
  await using relay = await monitored();
  using first = await RawClient.connect(relay.port);
  using _second = await RawClient.connect(relay.port);
  const cids = async (query) =>
    (await relay.json(`/connz?${query}`)).connections.map(({ cid }) => cid);
  assertEquals([await cids("sort=last"), await cids("sort=rtt")], [[2, 1], [1, 2]]);
  await first.exchange(pub("a", "1"));
  assertEquals([await cids("sort=last"), await cids("sort=idle")], [[1, 2], [2, 1]]);

  for (let i = 0; i < 300; i++) await (await relay.connect()).close();
  await until(() => relay.stats().connections === 2);
  const closed = await cids("state=closed");
  assertEquals([closed.length, closed.at(-1)], [256, 302]);
});
