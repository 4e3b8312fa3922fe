/** The bounds on memory that have no option of their own. `limits.memory` lowers them. */
export interface Shares {
  /** Messages that have partly arrived. */
  inputBytes: number;
  /** Opened batches that wait for a subscriber. */
  batchBytes: number;
  readBytes: number;
  subscriptionBytes: number;
  routeBytes: number;
  /** The monitor's tree of subjects takes half of this, and their payloads the rest. */
  subjectBytes: number;
  /** What may wait for the disk in each log, before its publishers do. */
  logBacklogBytes: number;
  compactionBytes: number;
  /** What the logs' indexes keep at hand. */
  readCacheBytes: number;
  /** What JetStream knows of its streams, subjects, message ids, consumers and pulls. */
  bookkeepingBytes: number;
}

export function defaultShares({ maxTotalPending }: { maxTotalPending: number }): Shares {
  return {
    inputBytes: Math.max(maxTotalPending / 2, 16 << 20),
    batchBytes: 64 << 20,
    readBytes: 32 << 20,
    subscriptionBytes: Infinity,
    routeBytes: 32 << 20,
    subjectBytes: 96 << 20,
    logBacklogBytes: 2 << 20,
    compactionBytes: 168 << 20,
    readCacheBytes: 288 << 20,
    bookkeepingBytes: 1 << 30,
  };
}

/** What one client, and all together, may ask of a relay. Sizes are in bytes. */
export interface Limits {
  readonly memory?: number;
  readonly shares: Readonly<Shares>;
  readonly maxPayload: number;
  readonly maxControlLine: number;
  readonly maxConnections: number;
  readonly maxSubscriptions: number;
  readonly maxPending: number;
  readonly maxTotalPending: number;
  readonly connectTimeoutMs: number;
  readonly maxStallMs: number;
  readonly pingIntervalMs: number;
  readonly maxPingsOut: number;
}

/** Plain counts since the start. */
export class Counters {
  totalConnections = 0;
  refusedConnections = 0;
  authFailures = 0;
  protocolErrors = 0;
  permissionViolations = 0;
  staleConnections = 0;
  slowConsumers = 0;
  /** How often a publisher was made to wait for a subscriber. */
  stalls = 0;
  /** Output that was pending when its connection ended. */
  droppedBytes = 0;
  memoryCollections = 0;
  memoryCutOffs = 0;
  batches = 0;
  batchExpansions = 0;
  badBatches = 0;
}

/** Messages, and the bytes of their headers and payloads. An envelope counts all its messages. */
export class Traffic {
  inMsgs = 0;
  inBytes = 0;
  outMsgs = 0;
  outBytes = 0;

  add(other: Traffic): void {
    this.inMsgs += other.inMsgs;
    this.inBytes += other.inBytes;
    this.outMsgs += other.outMsgs;
    this.outBytes += other.outBytes;
  }
}
