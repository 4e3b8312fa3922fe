import { Connection } from "../../core/broker/connection.ts";
import { fromWire, type WireText } from "../../core/message/text.ts";
import type { Route } from "../../core/registry/route.ts";
import type { Subscription, Topic } from "../../core/registry/topic.ts";
import { shorten } from "../../services/monitor/table.ts";
import { blame } from "./rules.ts";
import type { Sight, Step, Traced } from "./types.ts";

/** A trace lists this many subscribers whose permissions bar the message, and as many others. */
const MAX_LISTED = 100;

/** Says why a protocol keeps a message from a subscription that is on its route, if it does. */
export type Objector = (subscription: Subscription) => string | undefined;

interface Terms {
  readonly subject: WireText;
  readonly route: Route;
  readonly sight: Sight;
  readonly objector: Objector | undefined;
}

/** The subscriptions that a trace's subject matches. */
export class Subscribers {
  readonly #traced: Traced;
  readonly #terms: Terms;

  constructor(traced: Traced, terms: Terms) {
    this.#traced = traced;
    this.#terms = terms;
  }

  /** The queue groups in which a member would take it. */
  served(): WireText[] {
    const { route, objector } = this.#terms, takes = (each: Subscription) => !objector?.(each);
    return route.groups.filter((group) => {
      // To ask an offline MQTT session means a search of its group, so connected members go first.
      const members = group.flatMap(({ members }) => members);
      return members.some((each) => each.owner && takes(each)) || members.some(takes);
    }).map(([{ queue }]) => queue);
  }

  steps(): Step[] {
    const { subject, route, sight } = this.#terms, { registry } = this.#traced.context.broker;
    const routed = new Set([...route.topics, ...route.groups.flat()]);
    const barred = sight.rules
      ? registry.topicsMatching(subject).filter((topic) => !routed.has(topic))
      : [];
    const all = [
      ...listed(barred, "no", (each) => this.#stepOf(each, this.#ruleAgainst(each.topic!))),
      ...listed([...routed], "perhaps", (each) => this.#stepOf(each, this.#terms.objector?.(each))),
    ];
    const why = "No subscription that may receive it matches";
    return all.length > 0 ? all : [{ kind: "Subscriber", name: "None", outcome: "no", why }];
  }

  #stepOf(subscription: Subscription, objection: string | undefined): Step {
    const { filter, queue } = subscription.topic!, kind = queue ? "Queue group" : "Subscriber";
    const outcome = objection ? "no" : queue ? "in turn" : "yes";
    if (!this.#terms.sight.clients) {
      return {
        kind,
        name: "A client",
        outcome,
        why: objection ?? "Only an administrator is told which",
      };
    }
    const group = queue ? ` in the group ${shorten(fromWire(queue))}` : "";
    const interest = `It subscribes to ${shorten(fromWire(filter))}${group}`;
    const why = objection ? `${interest}, but ${objection}` : interest;
    return { kind, name: nameOf(subscription), outcome, why };
  }

  #ruleAgainst({ rule }: Topic): string {
    const deny = this.#traced.connections.users?.deniedBy(rule!);
    return deny
      ? blame(this.#terms.subject, deny, (list) => `permissions.subscribe.${list}`)
      : "the permissions that its user had before the last reload keep this from it";
  }
}

function listed(
  topics: readonly Topic[],
  outcomeOfRest: Step["outcome"],
  stepOf: (subscription: Subscription) => Step,
): Step[] {
  const steps = topics.values().flatMap(({ members }) => members).take(MAX_LISTED).map(stepOf)
    .toArray();
  const more = topics.reduce((sum, { members }) => sum + members.length, 0) - steps.length;
  if (more === 0) return steps;
  const why = outcomeOfRest === "no" ? "Their permissions keep it from them" : "They match it too";
  return [...steps, { kind: "Subscriber", name: `${more} more`, outcome: outcomeOfRest, why }];
}

function nameOf(subscription: Subscription): string {
  const { owner } = subscription;
  if (owner instanceof Connection) {
    const { peer, about, user, protocol } = owner;
    const details = [protocol.toUpperCase(), shorten(user.name ?? "")].filter(Boolean).join(", ");
    return [`#${peer.id}`, shorten(about?.name ?? ""), `(${details})`].filter(Boolean).join(" ");
  }
  // By its shape, since a relay without MQTT loads none of that code.
  const { clientId } = subscription as { clientId?: WireText };
  return clientId === undefined ? "The relay" : `${shorten(fromWire(clientId))} (MQTT, away)`;
}
