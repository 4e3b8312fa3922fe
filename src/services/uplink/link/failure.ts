// Why an attempt or a link ended, in words that say what to do.
import { describe, ProtocolError, RelayError } from "../../../core/message/errors.ts";
import { fromWire, printable, type WireText } from "../../../core/message/text.ts";
import { DialFailure, NotNats } from "../../../io/transport/dial_failure.ts";

/** Trying again at once would not help with these, and would use up a metered link. */
export const REFUSED_MS = 2000;
/** nats-server asks for this wait. */
const LOOP_MS = 30_000;
const MAX_QUOTE_LENGTH = 200;

export class LinkFailure extends RelayError {
  /** How long to leave this address alone. 0 is for faults that pass by themselves. */
  readonly waitMs: number;

  constructor(message: string, waitMs: number = 0) {
    super("connect_failed", message);
    this.waitMs = waitMs;
  }
}

/** A failure that lasts until somebody changes a setting. */
function misconfigured(message: string): LinkFailure {
  return new LinkFailure(message, REFUSED_MS);
}

export function wrongPort(evidence: string, isWebSocket: boolean = false): LinkFailure {
  const remedy = isWebSocket
    ? "Give the hub's websocket port, and have any proxy pass on the path /leafnode alone"
    : "Give the port in the hub's leafnodes block, usually 7422";
  return misconfigured(`Wrong port: ${evidence}. ${remedy}`);
}

export function loopDetected(): LinkFailure {
  return new LinkFailure(
    "Loop detected: the leaf links between the servers form a circle. Remove one of them",
    LOOP_MS,
  );
}

export function toFailure(error: unknown): LinkFailure {
  if (error instanceof LinkFailure) return error;
  if (error instanceof ProtocolError) {
    return misconfigured(`The hub broke the leaf protocol: ${error.message}`);
  }
  if (error instanceof NotNats) return wrongPort(error.message);
  if (error instanceof RelayError || error instanceof DialFailure) {
    return misconfigured(error.message);
  }
  if (error instanceof Deno.errors.NotCapable) return misconfigured(describe(error));
  if (error instanceof Deno.errors.ConnectionRefused) {
    return new LinkFailure(
      "Connection refused. Check that the hub runs, and that this is its leafnodes port",
    );
  }
  return new LinkFailure(describe(error));
}

export function quoteHubError(argument: WireText): string {
  return printable(fromWire(argument).replace(/^'|'$/g, "").slice(0, MAX_QUOTE_LENGTH));
}

/** Gives undefined for an -ERR after which the hub keeps the link open. */
export function explainHubError(text: string): LinkFailure | undefined {
  if (/^(invalid subscription|maximum subscriptions)/i.test(text)) return undefined;
  if (/^loop detected/i.test(text)) return loopDetected();
  if (/^authorization violation|authentication (expired|revoked)/i.test(text)) {
    return misconfigured(
      `The hub refused the credentials (${text}). ` +
        "Check the token, user and password, nkeySeed or credsFile",
    );
  }
  if (/^duplicate remote leafnode/i.test(text)) {
    return misconfigured("Another relay joined the hub under this name. Give each its own name");
  }
  if (/cluster name/i.test(text)) {
    return misconfigured(`The hub refused the relay's name (${text}). Choose another`);
  }
  const message = `The hub closed the link: ${text}`;
  return /^(stale connection|authentication timeout)/i.test(text)
    ? new LinkFailure(message)
    : misconfigured(message);
}
