// A hub's stream, as a mirror needs to know it.
import { RelayError } from "../../../core/message/errors.ts";
import { toWire } from "../../../core/message/text.ts";
import type { JetStreamApi } from "../../../protocols/nats/jetstream/api.ts";
import { ledStreamInfo, type StreamInfo } from "../../../protocols/nats/jetstream/streams.ts";

export interface HubStream {
  readonly name: string;
  readonly created: string;
  readonly config: StreamInfo["config"];
  readonly firstSeq: number;
  readonly lastSeq: number;
  readonly lastTime: number;
  readonly messages: number;
  /** The servers whose replicas are behind the leader. */
  readonly laggards: readonly string[];
  /** Whether the hub is older than nats-server 2.10. */
  readonly isOld: boolean;
}

/** Undefined if there is none. It throws for one that a reader would take messages from. */
export async function describeOrigin(
  hub: JetStreamApi,
  name: string,
  hubVersion: string | undefined,
): Promise<HubStream | undefined> {
  const info = await ledStreamInfo(hub, toWire(name));
  if (!info) return undefined;
  const { created, config, state, cluster } = info;
  if ((config.retention ?? "limits") !== "limits") {
    throw new RelayError(
      "server_error",
      `The hub's stream ${name} has ${config.retention} retention, so a copy would take messages ` +
        "from its other readers. Give it limits retention",
    );
  }
  return {
    name,
    created,
    config,
    firstSeq: state.first_seq,
    lastSeq: state.last_seq,
    lastTime: Math.max(Date.parse(state.last_ts), 0),
    messages: state.messages,
    isOld: /^2\.\d\./.test(hubVersion ?? ""),
    laggards: cluster?.replicas?.filter(({ current }) => !current).map(({ name }) => name) ?? [],
  };
}

/** A bucket or an object store, in which a message replaces earlier ones. */
export function isKeyed(stream: string): boolean {
  return /^(KV|OBJ)_/.test(stream);
}
