// Makes the config file's JSON Schema from the validator. `deno task schema` writes it.
import { toJsonSchema } from "@valibot/to-json-schema";
import * as v from "valibot";
import { optionsSchema } from "../../src/relay/options/schema.ts";
import { flag } from "../../src/relay/options/values.ts";

export const SCHEMA_FILE = new URL("../../docs/config.schema.json", import.meta.url);

/** One value of each kind, to find the branches of a validator that chooses by kind. */
const KINDS = [{}, [], true];
const REFERENCE = /\$\{\w+\}/;

const either = (options) => options.length === 1 ? options[0] : v.union(options);
const stepsOf = (schema) => schema.pipe?.flatMap(stepsOf) ?? [schema];

/** What a file may hold: the validator without its transforms and its checks written as code. */
function written(schema) {
  if (schema.pipe) return writtenPipe(stepsOf(schema));
  switch (schema.type) {
    case "optional":
      return v.optional(written(schema.wrapped), schema.default);
    case "array":
      return v.array(written(schema.item));
    case "record":
      return v.record(schema.key, written(schema.value));
    case "union":
      return v.union(schema.options.map(written));
    case "picklist":
      return v.union([schema, v.pipe(v.string(), v.regex(REFERENCE))]);
    case "strict_object":
      return v.strictObject(Object.fromEntries(
        Object.entries(schema.entries).filter(([, entry]) => entry.wrapped?.type !== "function")
          .map(([key, entry]) => [key, written(entry)]),
      ));
    case "lazy": {
      const branches = new Set(KINDS.map(schema.getter).filter(({ type }) => type !== "custom"));
      return either([...branches].map(written));
    }
    default:
      return schema;
  }
}

function writtenPipe([first, ...rest]) {
  // A flag of which only false is allowed.
  if (rest[0]?.type === "literal") return v.union([rest[0], written(first.options[1])]);
  // A guard written as code, in front of the schema that gives the shape.
  if (first.type === "custom") {
    const shape = rest.findLast(({ kind }) => kind === "schema");
    return either([...first.check(true) ? [written(flag)] : [], written(shape.wrapped ?? shape)]);
  }
  const end = rest.findIndex(({ kind }) => kind !== "validation");
  const rules = rest.slice(0, end < 0 ? undefined : end).filter(({ type }) =>
    !type.endsWith("check")
  )
    .map((rule) =>
      rule.type === "regex"
        ? v.regex(new RegExp(`${rule.requirement.source}|${REFERENCE.source}`))
        : rule
    );
  return v.pipe(written(first), ...rules);
}

export function makeSchema() {
  const root = v.strictObject({
    $schema: v.optional(v.string()),
    ...written(optionsSchema).entries,
  });
  const schema = {
    title: "Skerry's config file",
    allowTrailingCommas: true,
    ...toJsonSchema(root),
  };
  return `${JSON.stringify(schema, null, 2)}\n`;
}

if (import.meta.main) Deno.writeTextFileSync(SCHEMA_FILE, makeSchema());
