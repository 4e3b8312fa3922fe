// The ways in which a message can come to a site. Each resolves once its messages are acknowledged.
import { jetstream } from "@nats-io/jetstream";
import { assert, assertEquals } from "../support/assert.ts";
import { until } from "../support/wait.ts";

export const topicOf = (subject) => subject.replaceAll(".", "/").replace(">", "#");

const mqtt = (qos) => async (site, messages) => {
  const device = await site.device({ clientId: `qos${qos}`, clean: false });
  for (const { subject, text } of messages) {
    const reason = await device.publish(topicOf(subject), text, { qos, retain: site.retains });
    assert(reason < 0x80, `Refused with reason ${reason}`);
  }
};

/** By the token that each has in its subjects. */
export const SOURCES = {
  async hub({ hub, prefix, client, heard }, messages) {
    // The link keeps order, so once this crosses, the hub knows the site's earlier subscriptions.
    let hasCrossed = false;
    client.subscribe("sync", () => hasCrossed = true);
    await until(() => hasCrossed || hub.nc.publish(`${prefix}.sync`), "the link");
    for (const { subject, text } of messages) hub.nc.publish(`${prefix}.${subject}`, text);
    await until(() => heard.length >= messages.length, "the hub's messages");
  },
  // It has no acknowledgement of its own, but is synced no later than those after it.
  async plain({ nc }, messages) {
    for (const { subject, text } of messages) nc.publish(subject, text);
    await nc.flush();
  },
  async acked({ nc }, messages) {
    const js = jetstream(nc);
    await Promise.all(messages.map((m, i) => js.publish(m.subject, m.text, { msgID: `${i}` })));
  },
  async batch({ client, isStored }, messages) {
    await client.withBatch((batch) => {
      for (const { subject, text } of messages) batch.publish(subject, text);
    }, { compression: "zstd", durable: isStored });
    await client.flush();
  },
  qos1: mqtt(1),
  qos2: mqtt(2),
  async http({ http, isStored }, messages) {
    for (const { subject, text } of messages) {
      assertEquals((await http.post(`pub/${subject}`, text))[0], isStored ? 200 : 202);
    }
  },
};

/**
 * Numbers, for the rollups, with blanks that make a batch worth compressing. One is repeated, for
 * `changesOnly`, and one has the subject that a purge takes.
 */
export function messagesOf(root, source) {
  const base = 100 * (1 + Object.keys(SOURCES).indexOf(source));
  return [["a", 1], ["b", 2], ["a", 3], ["a", 3], ["a", 4]].map(([key, value]) => ({
    source,
    subject: `${root}.${source}.${key}`,
    text: `${base + value}`.padEnd(200),
  }));
}
