import * as fc from "fast-check";
import { isLiteralSubject, matches } from "../../../../src/core/message/subject.ts";
import { fromWire, readWire, toWire } from "../../../../src/core/message/text.ts";
import { MqttError } from "../../../../src/protocols/mqtt/wire/codes.ts";
import {
  NO_TOPIC,
  putTopic,
  readFilter,
  subjectOf,
} from "../../../../src/protocols/mqtt/wire/topic.ts";
import { assert, assertEquals, assertThrows } from "../../../support/assert.ts";

function topicOf(subject) {
  const from = Uint8Array.from(subject, (char) => char.charCodeAt(0)), to = from.slice();
  const end = putTopic(to, 0, from, 0, from.length);
  return end === NO_TOPIC ? undefined : readWire(to, 0, end);
}

const textOf = (pieces, maxLength = 8) =>
  fc.array(fc.constantFrom(...pieces), { minLength: 1, maxLength }).map((all) => all.join(""));
const RUNS = { seed: 17, numRuns: 20_000 };

Deno.test("Topics have the subjects that nats-server gives them, and others are escaped", () => {
  const cases = {
    "a/b": "a.b",
    "/a": "/.a",
    "/a//b/": "/.a./.b./",
    "v1.2/x": "v1//2.x",
    "zigbee2mqtt/Küche Licht": "zigbee2mqtt.Küche/20Licht",
    "*/>/a*": "/2A./3E.a*",
    "a\tb\r\n": "a/09b/0D/0A",
  };
  for (const [topic, subject] of Object.entries(cases)) {
    assertEquals(fromWire(subjectOf(toWire(topic))), subject);
  }
});

Deno.test("Every valid topic has a literal subject, which maps back to it", () => {
  const topics = textOf([..."/. *>a$2%\t\n\f\r\x01", "20", "ü", "😀"]).map(toWire);
  fc.assert(
    fc.property(topics, (topic) => {
      assert(isLiteralSubject(subjectOf(topic)));
      assertEquals(topicOf(subjectOf(topic)), topic);
    }),
    RUNS,
  );
});

Deno.test("A subject has a topic only if it is that topic's subject", () => {
  let mapped = 0;
  fc.assert(
    fc.property(
      textOf([..."/.*>+#a\0\f\xff", "/20", "/2A", "/2a", "/41", "/2", "\xc3\xbc"], 5),
      (subject) => {
        const topic = topicOf(subject);
        if (topic !== undefined) assertEquals(subjectOf(topic), subject, `${mapped++}`);
      },
    ),
    RUNS,
  );
  assert(mapped > 1000);
});

Deno.test("A filter's subjects are those of the topics that it matches", () => {
  const levels = (...more) =>
    fc.array(fc.constantFrom("", "a", "*", ">", ".", ...more), { minLength: 1, maxLength: 3 });
  fc.assert(
    fc.property(levels("+"), fc.boolean(), levels(), (wanted, isOpen, topic) => {
      const text = [...wanted, ...isOpen ? ["#"] : []].join("/");
      fc.pre(text !== "" && topic.join("/") !== "");
      const expected = (isOpen ? topic.length >= wanted.length : topic.length === wanted.length) &&
        wanted.every((level, i) => level === "+" || level === topic[i]);
      const { subjects, parent } = readFilter(text), subject = subjectOf(topic.join("/"));
      assertEquals(matches(subjects, subject) || (!!parent && matches(parent, subject)), expected);
    }),
    RUNS,
  );
});

Deno.test("What is no topic or no filter is refused", () => {
  for (const topic of ["a/+", "#", "a\0", "\xed\xa0\x80"]) {
    assertThrows(() => subjectOf(topic), MqttError);
  }
  for (const filter of ["", "a#", "#/a", "a/+b", "$share/g", "$share//a", "$share/+/a"]) {
    assertThrows(() => readFilter(filter), MqttError);
  }
});
