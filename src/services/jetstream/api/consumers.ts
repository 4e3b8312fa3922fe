import * as v from "valibot";
import { type ConsumerConfig, consumerSchema } from "../consumer/config.ts";
import { check, nameMismatch } from "../errors.ts";
import * as json from "../json.ts";
import { type Call, INFOS_PER_PAGE, NAMES_PER_PAGE, type Operation, pageOf } from "./call.ts";
import { consumerInfo, type Json } from "./info.ts";

const createRequest = json.object({
  stream_name: json.text,
  config: v.optional(consumerSchema, {}),
  action: v.optional(v.picklist(["create", "update"], 'give "create" or "update"')),
  pedantic: json.flag,
});
const listRequest = json.object({ offset: json.integer });
const pauseRequest = json.object({ pause_until: json.time });

export const CONSUMER_OPERATIONS: Record<string, Operation> = {
  "CONSUMER.CREATE": {
    type: "consumer_create",
    names: [1, Infinity],
    run: (call) => put(call, named),
  },
  "CONSUMER.DURABLE.CREATE": {
    type: "consumer_create",
    names: [2, 2],
    run: (call) => put(call, durable),
  },
  "CONSUMER.DELETE": { type: "consumer_delete", names: [2, 2], run: remove },
  "CONSUMER.INFO": { type: "consumer_info", names: [2, 2], run: info },
  "CONSUMER.NAMES": { type: "consumer_names", names: [1, 1], run: names },
  "CONSUMER.LIST": { type: "consumer_list", names: [1, 1], run: list },
  "CONSUMER.PAUSE": { type: "consumer_pause", names: [2, 2], run: pause },
};

const OTHER_NAME = "consumer name in subject does not match durable name in request";

/** Permissions go by the subject, so the config may say nothing that the subject does not. */
function named(config: ConsumerConfig, [, name, ...tokens]: Call["names"]): ConsumerConfig {
  const { durable_name } = config, filter = tokens.join(".");
  check(
    [
      !name && durable_name,
      10020,
      "consumer expected to be ephemeral but a durable name was set in request",
    ],
    [durable_name && durable_name !== name, 10017, OTHER_NAME],
    [
      filter && config.filter_subjects,
      10137,
      "consumer with multiple subject filters cannot use subject based API",
    ],
    [
      filter && config.filter_subject !== filter,
      10131,
      "Consumer create request did not match filtered subject from create subject",
    ],
  );
  return { ...config, name: name ?? config.name };
}

function durable(config: ConsumerConfig, [, name]: Call["names"]): ConsumerConfig {
  check(
    [!config.durable_name, 10018, "consumer expected to be durable but a durable name was not set"],
    [config.durable_name !== name, 10017, OTHER_NAME],
  );
  return config;
}

async function put({ catalog, names, body }: Call, addressed: typeof named): Promise<Json> {
  const request = json.readJson(createRequest, body);
  if (request.stream_name !== names[0]) throw nameMismatch();
  check([/[\\/]/.test(names[1] ?? ""), 10127, "Consumer name can not contain path separators"]);
  const config = addressed(request.config, names);
  const consumer = await (await catalog.find(names[0])).consumers.put({ ...request, config });
  // Clients take the first count of pending messages for all that there were.
  const answer = consumerInfo(consumer);
  consumer.start();
  return answer;
}

async function remove({ catalog, names: [stream, name] }: Call): Promise<Json> {
  await (await catalog.find(stream)).consumers.delete(name);
  return { success: true };
}

async function info({ catalog, names: [stream, name] }: Call): Promise<Json> {
  return consumerInfo((await catalog.find(stream)).consumers.get(name));
}

async function names({ catalog, names: [stream], body }: Call): Promise<Json> {
  const { offset } = json.readJson(listRequest, body), { consumers } = await catalog.find(stream);
  const [page, paging] = pageOf(consumers.all().map(({ name }) => name), offset, NAMES_PER_PAGE);
  return { ...paging, consumers: page };
}

async function list({ catalog, names: [stream], body }: Call): Promise<Json> {
  const { offset } = json.readJson(listRequest, body), { consumers } = await catalog.find(stream);
  const [page, paging] = pageOf(consumers.all().map(({ name }) => name), offset, INFOS_PER_PAGE);
  return { ...paging, consumers: page.map((name) => consumerInfo(consumers.get(name))) };
}

async function pause({ catalog, names: [stream, name], body }: Call): Promise<Json> {
  const { pause_until: until } = json.readJson(pauseRequest, body);
  const { config, pausedMs } = await (await catalog.find(stream)).consumers.pause(name, until);
  return {
    paused: pausedMs > 0,
    pause_until: config.pause_until ?? json.NO_TIME,
    pause_remaining: pausedMs * json.NANOS_PER_MS || undefined,
  };
}
