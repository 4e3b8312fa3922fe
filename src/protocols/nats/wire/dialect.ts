/** The operations that one kind of peer may send. */
export interface Dialect {
  /** The operation for a message without headers, and for one with them. */
  readonly plain: string;
  readonly headed: string;
  /** Whether a subscription id follows a message's subject. */
  readonly hasSid: boolean;
  /** Whether a message may name queue groups. */
  readonly hasQueues: boolean;
  readonly controls: readonly string[];
}

const COMMON = ["PING", "PONG", "+OK", "-ERR", "INFO"];

export const FROM_CLIENT: Dialect = {
  plain: "PUB",
  headed: "HPUB",
  hasSid: false,
  hasQueues: false,
  controls: ["SUB", "UNSUB", "CONNECT", ...COMMON],
};

export const FROM_SERVER: Dialect = {
  plain: "MSG",
  headed: "HMSG",
  hasSid: true,
  hasQueues: false,
  controls: COMMON,
};

export const FROM_HUB: Dialect = {
  plain: "LMSG",
  headed: "HMSG",
  hasSid: false,
  hasQueues: true,
  controls: ["LS+", "LS-", ...COMMON],
};
