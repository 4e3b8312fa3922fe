/** The operations that one kind of peer may send. */
export interface Dialect {
  /** The operation for a message without headers, and for one with them. */
  readonly plain: string;
  readonly headed: string;
  /** The same in lower case, each as one little-endian word. */
  readonly plainOp: number;
  readonly headedOp: number;
  /** Whether a subscription id follows a message's subject. */
  readonly hasSid: boolean;
  /** Whether a message may name queue groups. */
  readonly hasQueues: boolean;
  readonly controls: readonly string[];
}

const COMMON = ["PING", "PONG", "+OK", "-ERR", "INFO"];

export const FROM_CLIENT: Dialect = {
  ...operations("PUB", "HPUB"),
  hasSid: false,
  hasQueues: false,
  controls: ["SUB", "UNSUB", "CONNECT", ...COMMON],
};

export const FROM_SERVER: Dialect = {
  ...operations("MSG", "HMSG"),
  hasSid: true,
  hasQueues: false,
  controls: COMMON,
};

export const FROM_HUB: Dialect = {
  ...operations("LMSG", "HMSG"),
  hasSid: false,
  hasQueues: true,
  controls: ["LS+", "LS-", ...COMMON],
};

function operations(
  plain: string,
  headed: string,
): Pick<Dialect, `${"plain" | "headed"}${"" | "Op"}`> {
  const [plainOp, headedOp] = [plain, headed].map((op) =>
    [...op.toLowerCase()].reduceRight((word, char) => word << 8 | char.charCodeAt(0), 0)
  );
  return { plain, headed, plainOp, headedOp };
}
