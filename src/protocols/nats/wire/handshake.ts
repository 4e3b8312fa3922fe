// The JSON that INFO and CONNECT carry.
import { ProtocolError } from "../../../core/message/errors.ts";
import { fromWire, type WireText } from "../../../core/message/text.ts";

/** Skerry's own version. A test holds it equal to the one in deno.json. */
export const VERSION = "0.2.0";

export interface ServerInfo {
  server_id: string;
  server_name: string;
  version: string;
  go: string;
  host: string;
  port: number;
  proto: number;
  headers: boolean;
  max_payload: number;
  client_id?: number;
  client_ip?: string;
  auth_required?: boolean;
  tls_required?: boolean;
  tls_verify?: boolean;
  nonce?: string;
  jetstream?: boolean;
  domain?: string;
  api_lvl?: number;
  skerry_version?: string;
  /** The newest envelope format that the server routes. */
  skerry_envelope?: number;
}

export interface ConnectRequest {
  verbose?: boolean;
  pedantic?: boolean;
  echo?: boolean;
  headers?: boolean;
  no_responders?: boolean;
  protocol?: number;
  name?: string;
  lang?: string;
  version?: string;
  auth_token?: string;
  user?: string;
  pass?: string;
  nkey?: string;
  sig?: string;
  jwt?: string;
  /** The newest envelope format that the client expands. */
  skerry_envelope?: number;
}

const CONNECT_TYPES: Record<keyof ConnectRequest, string> = {
  verbose: "boolean",
  pedantic: "boolean",
  echo: "boolean",
  headers: "boolean",
  no_responders: "boolean",
  protocol: "number",
  name: "string",
  lang: "string",
  version: "string",
  auth_token: "string",
  user: "string",
  pass: "string",
  nkey: "string",
  sig: "string",
  jwt: "string",
  skerry_envelope: "number",
};

export function parseJsonArgument(op: string, argument: WireText): Record<string, unknown> {
  try {
    const value = JSON.parse(fromWire(argument));
    if (typeof value === "object" && !Array.isArray(value)) return value ?? {};
  } catch { /* Refused below, without the text: it may hold a password. */ }
  throw new ProtocolError(`Parser Error: ${op} needs a JSON object`);
}

/** Keeps the known fields. As in nats-server, null means absent, and a wrong type is an error. */
export function parseConnect(argument: WireText): ConnectRequest {
  const json = parseJsonArgument("CONNECT", argument);
  const request: Record<string, unknown> = {};
  for (const [key, type] of Object.entries(CONNECT_TYPES)) {
    const actual: string = typeof json[key];
    if (actual === type) request[key] = json[key];
    else if (json[key] !== undefined && json[key] !== null) {
      throw new ProtocolError(`Parser Error: ${key} in CONNECT must be a ${type}`);
    }
  }
  return request;
}

/** Stock clients switch features on by this, so it names the protocol level, not our release. */
export const NATS_VERSION = "2.14.0";
