// Whether a traced message crosses the link: live, or from a forwarded log.
import type { MessageView } from "../../core/message/message_view.ts";
import { fromWire, type WireText } from "../../core/message/text.ts";
import type { Route } from "../../core/registry/route.ts";
import type { Crossing } from "../../services/uplink/link/uplink.ts";
import { blame } from "./rules.ts";
import type { Sight, Step, Traced } from "./types.ts";

const REASONS: Record<Exclude<Crossing, "ruled_out">, string> = {
  sent: "It crosses live, since someone at the hub wants it",
  down: "The link is down, and live messages do not wait for it",
  unwanted: "Nobody at the hub subscribes to it",
  served: "Only queue groups want it there, and their members here take it",
  own: "The relay's own subjects stay at the site",
  withheld: "It is for the relay's own JetStream",
  forbidden: "The hub's permissions do not let the relay publish it",
  too_large: "Its subject is too long for the hub",
  busy: "The link is behind by uplink.maxPending, so live messages are dropped",
};

interface Terms {
  readonly message: MessageView;
  readonly route: Route;
  /** The queue groups that are served at the site. */
  readonly served: readonly WireText[];
  readonly logs: readonly Step[];
  readonly sight: Sight;
}

export function hubSteps({ context: { settings }, parts }: Traced, terms: Terms): Step[] {
  const { uplink } = parts, { message, route, served, logs, sight } = terms;
  if (!uplink) return [];
  const subject = message.subject(), name = fromWire(uplink.atHub(subject));
  const isPrivate = route.taps.some(({ tap }) => tap.isPrivate);
  const crossing = isPrivate ? "withheld" : uplink.foresee(message, served);
  const log = logs.find((each) => settings.logs![each.name].forward);
  const step = (outcome: Step["outcome"], why: string): Step[] => [
    { kind: log ? "Forwarding" : "Uplink", name, outcome, why },
  ];
  if (crossing === "ruled_out") {
    const deny = settings.uplink!.deny?.out ?? [];
    const why = blame(subject, deny, (list) => `uplink.${list}.out`);
    return step("no", sight.rules ? why : "uplink.allow or uplink.deny withholds it");
  }
  if (!log) return step(crossing === "sent" ? "yes" : "no", REASONS[crossing]);
  if (log.outcome === "no") return step("no", `It crosses only from log "${log.name}"`);

  const { packed, changesOnly } = settings.logs![log.name].forward!;
  const { state, problem } = parts.forward!.stats()![log.name];
  const isTaken = packed || uplink.hasInterest(uplink.atHub(subject));
  const hindrance = state === "offline"
    ? "the link is down"
    : problem ?? (isTaken ? undefined : "no stream at the hub takes it");
  const why = `Log "${log.name}" forwards it${changesOnly ? " if it has changed" : ""}`;
  return hindrance ? step("later", `${why}, but it waits: ${hindrance}`) : step("yes", why);
}
