import * as fc from "fast-check";
import { MessageList } from "../../../src/core/message/message_list.ts";
import { composeMessage } from "../../../src/core/message/message_view.ts";
import { SubjectRule } from "../../../src/core/message/subject_rule.ts";
import { INTERNAL } from "../../../src/core/registry/origin.ts";
import { MAX_ROUTES } from "../../../src/core/registry/route_cache.ts";
import { Subscription } from "../../../src/core/registry/topic.ts";
import { assert, assertEquals, assertThrows } from "../../support/assert.ts";
import { newBroker, request } from "../../support/broker.ts";
import { filters, naiveMatch, subjects } from "../message/subjects.ts";

class Probe extends Subscription {
  got = 0;
  willing = true;
  onDelivery = () => {};

  deliver({ count }) {
    if (!this.willing) return 0;
    this.got += count;
    this.onDelivery();
    return count;
  }
}

function setUp() {
  const broker = newBroker(), { registry } = broker;
  const subscribe = (filter, queue = "", rule?) => {
    const probe = new Probe();
    registry.subscribe(probe, filter, queue, rule);
    return probe;
  };
  const publish = (subject) => request(broker, subject);
  return { broker, registry, subscribe, publish };
}

const counts = (probes) => probes.map((probe) => probe.got);

/** Under "_", where subjects are taken for replies, routes are kept by all but the last token. */
for (const root of ["", "_INBOX."]) {
  Deno.test(`Registry agrees with a naive matcher on ${root}>`, () => {
    const rooted = (texts) => texts.map((text) => root + text), filter = rooted(filters);
    const step = fc.oneof(
      fc.record({
        filter,
        queue: fc.constantFrom("", "", "q", "r"),
        denied: fc.option(filter, { freq: 2 }),
      }),
      fc.record({ tap: fc.array(filter, { minLength: 1, maxLength: 2 }) }),
      fc.record({ end: fc.nat() }),
      fc.record({ subject: rooted(subjects) }),
      fc.record({ subject: rooted(subjects) }),
    );
    fc.assert(
      fc.property(fc.array(step, { maxLength: 120, size: "max" }), (steps) => {
        const { registry, subscribe, publish } = setUp(), all = [];
        for (const { filter, queue, denied, tap, end, subject } of steps) {
          if (filter) {
            const rule = denied ? new SubjectRule(undefined, [denied]) : undefined;
            const probe = subscribe(filter, queue, rule), end = () => registry.unsubscribe(probe);
            all.push({ probe, queue, denied, wants: [filter], end });
          } else if (tap) {
            const probe = new Probe(), deliver = (run) => probe.deliver(run) > 0;
            const select = (subject) => tap.some((each) => naiveMatch(each, subject)) && probe;
            const end = registry.tap({ filters: tap, select, deliver });
            all.push({ probe, wants: tap, end });
          } else if (subject) {
            for (const { probe } of all) probe.got = 0;
            const taken = publish(subject);
            const due = all.filter(({ wants }) => wants.some((want) => naiveMatch(want, subject)))
              .filter(({ denied }) => !denied || !naiveMatch(denied, subject));
            const served = all.filter(({ probe }) => probe.got > 0);
            assertEquals(taken, due.length > 0);
            assert(served.every((entry) => due.includes(entry) && entry.probe.got === 1));
            const groups = new Set(due.map((entry) => entry.queue || entry));
            assertEquals(new Set(served.map((entry) => entry.queue || entry)).size, groups.size);
            assertEquals(served.length, groups.size);
          } else if (all.length > 0) {
            const entry = all[end % all.length];
            entry.end();
            entry.wants = [];
          }
        }
        for (const entry of all) entry.end();
        assertEquals([registry.topics(), registry.stats().subscriptions], [[], 0]);
      }),
      { seed: 2, numRuns: 300 },
    );
  });
}

Deno.test("A fan-out reaches those who were there at its start and have not left", () => {
  const { registry, subscribe, publish } = setUp();
  const probes = Array.from({ length: 5 }, () => subscribe("a"));
  probes[1].onDelivery = () => {
    for (const i of [0, 1, 3]) registry.unsubscribe(probes[i]);
    probes.push(subscribe("a"));
  };
  publish("a");
  assertEquals(counts(probes), [1, 1, 1, 0, 1, 0]);
  publish("a");
  assertEquals(counts(probes), [1, 1, 2, 0, 2, 1]);
});

Deno.test("A subscriber may publish, and replace itself, during a fan-out", () => {
  const { registry, subscribe, publish } = setUp();
  const probes = [subscribe("a"), subscribe("b")];
  probes[0].onDelivery = () => {
    registry.unsubscribe(probes[0]);
    publish("b");
    probes.push(subscribe("a"));
  };
  publish("a");
  publish("a");
  assertEquals(counts(probes), [1, 1, 1]);
});

Deno.test("A large topic stays right while most of its members leave", () => {
  const { registry, subscribe, publish } = setUp();
  const probes = Array.from({ length: 5000 }, () => subscribe("a"));
  probes.forEach((probe, i) => i % 100 > 0 && registry.unsubscribe(probe));
  publish("a");
  assertEquals(counts(probes), probes.map((_, i) => Number(i % 100 === 0)));
});

Deno.test("A queue group shares evenly across filters, and passes over one that declines", () => {
  const { subscribe, publish } = setUp();
  const probes = ["a.b", "a.b", "a.*", ">"].map((filter) => subscribe(filter, "q"));
  for (let i = 0; i < 40; i++) publish("a.b");
  assertEquals(counts(probes), [10, 10, 10, 10]);
  for (const i of [0, 2, 3]) probes[i].willing = false;
  for (let i = 0; i < 5; i++) publish("a.b");
  assertEquals(counts(probes), [10, 15, 10, 10]);
  probes[1].willing = false;
  assertEquals(publish("a.b"), false);
});

Deno.test("Subscription changes on other topics leave a cached route alone", () => {
  const { registry, subscribe, publish } = setUp();
  const probe = subscribe("hot.a");
  publish("hot.a");
  const { routeMisses } = registry.stats();
  for (const filter of ["cold", "hot.b", "cold.*", "*.b", "hot.a.>", "*", "*.*.*"]) {
    const other = subscribe(filter);
    publish("hot.a");
    registry.unsubscribe(other);
    publish("hot.a");
  }
  assertEquals([registry.stats().routeMisses, probe.got], [routeMisses, 15]);
});

Deno.test("The route cache is bounded, and routes rightly after it has overflowed", () => {
  const { registry, subscribe, publish } = setUp();
  const early = subscribe("s.*");
  for (let i = 0; i < MAX_ROUTES + 10; i++) registry.routeOf(`s.${i}`);
  assert(registry.stats().cachedRoutes <= MAX_ROUTES);
  const late = subscribe("*.*");
  for (const i of [0, MAX_ROUTES + 5]) publish(`s.${i}`);
  assertEquals(counts([early, late]), [2, 2]);
});

Deno.test("A very deep filter matches, and invalidates a route by its last token", () => {
  const { registry, subscribe, publish } = setUp();
  const subject = `${"a.".repeat(20_000)}z`;
  assertEquals(publish(subject), false);
  const probe = subscribe(`${"*.".repeat(20_000)}z`);
  assertEquals(publish(subject), true);
  registry.unsubscribe(probe);
  assertEquals([publish(subject), registry.topics()], [false, []]);
});

Deno.test("A subscriber that throws does not stop later subscriptions from ending", () => {
  const { registry, subscribe, publish } = setUp();
  const faulty = subscribe("a"), other = subscribe("b");
  faulty.onDelivery = () => {
    registry.unsubscribe(faulty);
    throw new Error("broken");
  };
  assertThrows(() => publish("a"), Error, "broken");
  registry.unsubscribe(other);
  assertEquals(registry.topics(), []);
});

Deno.test("A route is right however many wildcards came and went since its last use", () => {
  for (let others = 0; others < 70; others++) {
    const { registry, subscribe, publish } = setUp();
    const gone = subscribe("s.>");
    publish("s.a");
    const come = subscribe("*.a");
    registry.unsubscribe(gone);
    for (let i = 0; i < others; i++) subscribe(`other.${i}.*`);
    publish("s.a");
    assertEquals(counts([gone, come]), [1, 1], `after ${others} others`);
  }
});

Deno.test("A queue group shares runs of any length evenly, and loses none to a decliner", () => {
  for (const length of [1, 2, 3, 5, 7, 64]) {
    const { broker, registry, subscribe } = setUp(), route = registry.routeOf.bind(registry, "a");
    const list = new MessageList(length, composeMessage("a", ""));
    while (!list.isFull) list.put(list.count++, list.view);
    const probes = Array.from({ length: 4 }, () => subscribe("a", "q"));
    const publishRuns = () => {
      for (let run = 0; run < 8; run++) {
        assertEquals(broker.send(route(), list, 0, INTERNAL, route), length);
      }
    };
    publishRuns();
    assertEquals(counts(probes), Array(4).fill(2 * length));
    probes[1].willing = probes[3].willing = false;
    publishRuns();
    assertEquals(probes[0].got + probes[2].got, 12 * length);
  }
});

Deno.test("Subjects that are used once make no cache entries", () => {
  const { registry, subscribe, publish } = setUp();
  const shared = subscribe("_INBOX.client.*"), acks = subscribe("$JS.ACK.>");
  for (let i = 0; i < 100; i++) {
    const single = subscribe(`_INBOX.${i}`);
    for (const stem of ["_INBOX.client", "_INBOX", "$JS.ACK.stream.reader"]) {
      publish(`${stem}.${i}`);
    }
    registry.unsubscribe(single);
    assertEquals(single.got, 1);
  }
  assertEquals([counts([shared, acks]), registry.stats().cachedRoutes], [[100, 100], 2]);
});
