import { readAnswer } from "../../../src/client/log_api.ts";

/** Asks through one of Skerry's clients. */
export async function trace(client, subject, more = {}) {
  const body = JSON.stringify({ subject, ...more });
  return readAnswer((await client.request("$SKERRY.ADMIN.TRACE", body)).data);
}

/** Its steps, one on each line. */
export async function steps(client, subject, more?) {
  const { steps } = await trace(client, subject, more);
  return steps.map(({ kind, name, outcome, why }) => `${kind} ${name}: ${outcome}. ${why}`)
    .join("\n");
}

export const user = (name, permissions?) => ({ user: name, password: "p", permissions });
export const login = (name) => ({ user: name, pass: "p", name });
