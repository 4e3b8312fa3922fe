// Where a message would go. The registry, the taps and the link decide, and this words the answer.
import { RelayError } from "../../core/message/errors.ts";
import { composeMessage } from "../../core/message/message_view.ts";
import { isLiteralSubject } from "../../core/message/subject.ts";
import { fromWire, toWire, type WireText } from "../../core/message/text.ts";
import type { Route } from "../../core/registry/route.ts";
import { hubSteps } from "./hub.ts";
import { blame } from "./rules.ts";
import { type Objector, Subscribers } from "./subscribers.ts";
import type { Question, Sight, Step, Trace, Traced } from "./types.ts";

const MAX_SUBJECT_BYTES = 4096;

const PLACES: Record<string, string> = {
  Subscriber: "a subscriber",
  "Queue group": "a queue group",
  Log: "a log",
  Stream: "a stream",
  Rollup: "a rollup",
  Service: "the relay itself",
  Uplink: "the hub",
  Forwarding: "the hub",
};

/** It publishes nothing. It rejects with a `RelayError` if the question is wrong. */
export async function trace(traced: Traced, question: Question, sight: Sight): Promise<Trace> {
  const { mqtt } = traced.parts, text = toWire(question.subject);
  if (text === "" || text.length > MAX_SUBJECT_BYTES) {
    throw mistake(`Give a subject or a topic of up to ${MAX_SUBJECT_BYTES} bytes`);
  }
  const { as = mqtt && /[/ ]/.test(text) ? "topic" : "subject", user } = question;
  if (as !== "subject" && as !== "topic") throw mistake('Give "subject" or "topic" for as');
  if (as === "topic" && !mqtt) throw mistake("This relay has no MQTT listener, so give a subject");
  const forMqtt = mqtt && await import("./mqtt.ts");
  const subject = as === "topic" ? forMqtt!.readTopic(text) : text;
  if (!isLiteralSubject(subject)) {
    throw mistake("Give one subject, with no wildcard, blank or empty token");
  }

  const permission = user === undefined ? [] : [userStep(traced, user, subject, sight)];
  const isRefused = permission[0]?.outcome === "no";
  const objector = forMqtt?.objectorOf(mqtt!.sessions.store, subject);
  const places = isRefused ? [] : placesOf(traced, subject, sight, objector);
  const reached = places.filter(({ outcome }) => outcome !== "no");
  const names = reached.map(({ kind, outcome }) =>
    PLACES[kind] + (outcome === "later" ? " later" : "")
  );
  const all = [...new Set(names)].join(", ").replace(/, (?!.*,)/, " and ");
  return {
    subject: fromWire(subject),
    topic: as === "topic" ? question.subject : undefined,
    verdict: isRefused ? "The relay refuses it" : `It reaches ${all || "nobody"}`,
    arrives: reached.length > 0,
    steps: [...permission, ...places],
  };
}

function userStep({ connections }: Traced, name: string, subject: WireText, sight: Sight): Step {
  const { users } = connections;
  const step = (outcome: Step["outcome"], why: string): Step => ({
    kind: "User",
    name,
    outcome,
    why,
  });
  // Before all else, or the answer would tell which users there are.
  if (users && !sight.rules) {
    const why = "A monitor that listens beyond loopback needs monitor.token to trace as a user";
    throw new RelayError("permission_denied", why);
  }
  if (!users) return step("yes", "This relay has no users, so anyone may publish it");
  const user = users.named(name), rule = user?.publish;
  if (!user) throw mistake('There is no such user. For those with no login, give "anonymous"');
  if (!rule || rule.passes(subject)) return step("yes", "It may publish there");
  const why = blame(subject, users.deniedBy(rule)!, (list) => `permissions.publish.${list}`);
  return step("no", user.responses ? `${why}, so it may only answer a request there` : why);
}

function placesOf(traced: Traced, subject: WireText, sight: Sight, objector?: Objector): Step[] {
  const route = traced.context.broker.registry.resolve(subject);
  if (route.isForEnvelopes) {
    throw mistake("Batches travel on it. Trace a subject that is inside one");
  }
  const subscribers = new Subscribers(traced, { subject, route, sight, objector });
  const taps = tapSteps(route), message = composeMessage(subject, "");
  const logs = taps.filter(({ kind }) => kind === "Log");
  const hub = hubSteps(traced, { message, route, served: subscribers.served(), logs, sight });
  return [...taps, ...hub, ...subscribers.steps()];
}

function tapSteps({ taps }: Route): Step[] {
  return taps.flatMap(({ tap, target }) => tap.describe?.(target) ?? [])
    .map(({ kind, name, detail, refuses }) => (
      { kind, name, outcome: refuses ? "no" : "yes", why: detail }
    ));
}

function mistake(remedy: string): RelayError {
  return new RelayError("invalid_options", remedy);
}
