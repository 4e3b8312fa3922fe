import * as v from "valibot";
import { RelayError } from "../../core/message/errors.ts";
import { printable } from "../../core/message/text.ts";
import { jetstreamSchema } from "./jetstream.ts";
import { FURTHER_LISTENERS } from "./listeners.ts";
import { planMemory } from "./memory_plan.ts";
import { optionsSchema, type RelayOptions, type Settings } from "./schema.ts";

/** A wrong option. It never quotes the value, which may be a secret. */
export class OptionError extends RelayError {
  /** The keys that lead to it. */
  readonly path: (string | number)[];

  constructor(path: (string | number)[], remedy: string) {
    const where = path.length > 0 ? `Option ${printable(path.join("."))}` : "Options";
    super("invalid_options", `${where}: ${remedy}`);
    this.path = path;
  }
}

/** Top-level keys, from a flag or from nats-server's file, whose nearest spelling would mislead. */
const REMEDY_FOR_KEY = new Map([
  ["http_port", 'Write "monitor": { "port": 8222 }'],
  ["listen", 'Use "hostname" and "port"'],
  ["server_name", 'Use "name"'],
  ["store_dir", 'Use "dataDir"'],
  ["max_payload", 'Use "maxPayload" inside "limits"'],
  ["maxPayload", 'Put it inside "limits"'],
  ["leafnodes", 'To join a hub, use "uplink"'],
  ["forward", 'Put it inside one of the "logs"'],
]);

const LISTS_OF_SUBJECTS: readonly unknown[] = ["subjects", "allow", "deny", "shared"];
const TOPIC_WILDCARD = /(^|\/)[+#](\/|$)/;

export function checkOptions(options: unknown): Settings {
  const result = v.safeParse(optionsSchema, options);
  if (result.success) return checkTogether(result.output, options as RelayOptions);
  // A misspelt key also makes the right one missing, and the spelling is the better news.
  const issue = result.issues.find(({ expected }) => expected === "never") ?? result.issues[0];
  const path = issue.path?.map(({ key }) => key as string | number) ?? [];
  const remedy = REMEDY_FOR_KEY.get(String(path[0]));
  throw new OptionError(path, remedy ? `it is unknown. ${remedy}` : issue.message);
}

/** Whether two checked options are alike. The schema puts their keys in one order. */
export function isSame(first: unknown, second: unknown): boolean {
  return JSON.stringify(first) === JSON.stringify(second);
}

/** As subjects they are valid, and match no topic: a log would store nothing, and a deny bar nothing. */
function refuseTopicFilters(value: unknown, path: (string | number)[] = []): void {
  if (typeof value === "object" && value !== null) {
    for (const [key, inner] of Object.entries(value)) {
      refuseTopicFilters(inner, [...path, Array.isArray(value) ? Number(key) : key]);
    }
  } else if (
    path.some((key) => LISTS_OF_SUBJECTS.includes(key)) && TOPIC_WILDCARD.test(`${value}`)
  ) {
    const remedy =
      'write a subject, such as "tele.*.power" for "tele/+/power", or "tele.>" for "tele/#"';
    throw new OptionError(path, `it is an MQTT filter: ${remedy}`);
  }
}

function checkTogether(settings: Settings, given: RelayOptions): Settings {
  for (const [name, log] of Object.entries(settings.logs ?? {})) {
    if (!settings.dataDir) {
      throw new OptionError(["dataDir"], `the log "${name}" needs a folder. Set this, or --data`);
    }
    if (log.forward && !settings.uplink) {
      throw new OptionError(["uplink"], "forwarding needs a hub. Set this, or --uplink");
    }
    if (log.forward && !settings.name) {
      throw new OptionError(
        ["name"],
        "forwarding needs a unique, lasting name. Set this, or --name",
      );
    }
  }
  if (settings.uplink?.status && !settings.name) {
    throw new OptionError(
      ["name"],
      "uplink.status needs a unique, lasting name. Set this, or --name",
    );
  }
  if (settings.mirrors) {
    if (!settings.uplink) {
      throw new OptionError(["uplink"], "mirrors need a hub. Set this, or --uplink");
    }
    if (given.jetstream !== undefined && !settings.jetstream) {
      throw new OptionError(
        ["jetstream"],
        "mirrors are kept in it. Leave this out, or set it to true",
      );
    }
    settings.jetstream ??= v.parse(jetstreamSchema, true);
  }
  if (settings.jetstream && !settings.jetstream.inMemory && !settings.dataDir) {
    throw new OptionError(["dataDir"], "JetStream needs a folder. Set this, or jetstream.inMemory");
  }
  const named = settings.auth?.findIndex(({ certificate }) => certificate) ?? -1;
  const listeners = [settings, ...FURTHER_LISTENERS.map((key) => settings[key])];
  if (named >= 0 && !listeners.some((each) => each?.tls && each.tls.caFile)) {
    throw new OptionError(
      ["auth", "users", named, "certificate"],
      "no listener asks for client certificates. Set tls.caFile",
    );
  }
  if (settings.mqtt) refuseTopicFilters(given);
  const need = settings.limits.memory === undefined ? undefined : planMemory(settings, given);
  if (need) throw new OptionError(["limits", "memory"], `it is too small, since ${need}`);
  return settings;
}
