import type { Broker } from "../src/core/broker/broker.ts";
import { toWire, type WireText } from "../src/core/message/text.ts";
import { INTERNAL } from "../src/core/registry/origin.ts";
import type { Registry } from "../src/core/registry/registry.ts";
import type { Subscription } from "../src/core/registry/topic.ts";
import { Counter, counters, newBroker, publishOne, RUN, SUBJECT } from "./support/subscribers.ts";

const FEW = 25_000, MANY = 250_000;

/** Puts off the set-up until a benchmark needs it, so that `--filter` is quick. */
function lazy<T>(make: () => T): () => T {
  let value: T | undefined;
  return () => value ??= make();
}

function filled(filters: WireText[]): { broker: Broker; registry: Registry; members: Counter[] } {
  const broker = newBroker(), { registry } = broker, members = counters(filters.length);
  members.forEach((member, i) => registry.subscribe(member, filters[i]));
  return { broker, registry, members };
}

{
  const group = "fan out to 250,000 subscribers";
  const array = lazy(() => filled(Array(MANY).fill(SUBJECT)).broker);
  const map = lazy(() =>
    new Map([[SUBJECT, new Map<number, Subscription>(counters(MANY).entries())]])
  );

  Deno.bench("array", { group, baseline: true }, () => publishOne(array()));
  Deno.bench("Map", { group }, () => {
    for (const member of map().get(RUN.messages.at(0).subject())!.values()) {
      member.deliver(RUN, INTERNAL);
    }
  });
}

const LAYOUTS = {
  "on one topic": () => SUBJECT,
  "each on its own topic": (i: number) => toWire(`device.${i}.state`),
};

for (const [layout, filterOf] of Object.entries(LAYOUTS)) {
  const group = `unsubscribe and subscribe 1,000, ${layout} (target: within 2x)`;
  for (const size of [FEW, MANY]) {
    const state = lazy(() => {
      const filters = Array.from({ length: size }, (_, i) => filterOf(i));
      return { filters, ...filled(filters) };
    });
    let at = 0;
    Deno.bench(`among ${size.toLocaleString("en")}`, { group, baseline: size === FEW }, () => {
      const { registry, members, filters } = state();
      for (let i = 0; i < 1000; i++) {
        // A prime stride reaches every member, in an order that no processor cache foresees.
        at = (at + 7919) % size;
        registry.unsubscribe(members[at]);
        registry.subscribe(members[at] = new Counter(), filters[at]);
      }
    });
  }
}

{
  // The changes are timed too. Leaving them out would hide a registry that is slow to change.
  const group = "publish 10,000, with a change elsewhere per 1,000 (target: under 1.2x)";
  const others = Array.from({ length: 1000 }, (_, i) => toWire(`job.${i}.${i % 2 ? "*" : "done"}`));
  for (const churn of [false, true]) {
    const { broker, registry } = filled([SUBJECT]);
    let turn = 0, visitor = new Counter();
    Deno.bench(churn ? "with churn" : "quiet", { group, baseline: !churn }, () => {
      for (let round = 0; round < 10; round++) {
        for (let i = 0; i < 1000; i++) publishOne(broker);
        if (!churn) continue;
        registry.unsubscribe(visitor);
        registry.subscribe(visitor = new Counter(), others[turn++ % others.length]);
      }
    });
  }
}
