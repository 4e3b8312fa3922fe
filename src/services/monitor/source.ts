// What the monitor needs of a relay. The counters are those of `relay.stats()`, which documents
// them; only the ones that are read by name are listed here.

export interface Source {
  identity(): Identity;
  stats(): Stats;
  clients(query: ClientQuery): Listing<ClientInfo>;
  /** With `subject`, only those that a message on it would reach. */
  subscriptions(page: Page, subject?: string): Listing<SubscriptionInfo>;
  /** Notes which clients have been active since the last call. */
  sample(): void;
  /** How many clients have stayed behind for longer than publishers wait. */
  laggingClients(): number;
  /** The last few slow consumers, the oldest first. */
  recentCutOffs(): readonly CutOff[];
}

export interface Identity {
  id: string;
  name: string | undefined;
  version: string;
  hostname: string;
  port: number;
  authRequired: boolean;
  tlsRequired: boolean;
  limits: Numbers<
    | "maxPayload"
    | "maxControlLine"
    | "maxConnections"
    | "maxSubscriptions"
    | "maxPending"
    | "pingIntervalMs"
    | "maxPingsOut"
  >;
}

type Numbers<Key extends string> = Readonly<Record<Key, number>>;

export type Traffic = Numbers<"inMsgs" | "outMsgs" | "inBytes" | "outBytes">;

export interface Stats extends Traffic {
  connections: number;
  totalConnections: number;
  subscriptions: number;
  cachedRoutes: number;
  pendingBytes: number;
  slowConsumers: number;
  logs?: Record<string, LogState>;
  uplink?: UplinkState;
  forward?: Record<string, ForwardState>;
  rollups?: object;
}

interface LogState extends Numbers<"firstOffset" | "lastOffset" | "messages" | "diskBytes"> {
  oldestTime: number | undefined;
  diskError: string | undefined;
}

interface UplinkState extends Numbers<"sentMessages" | "receivedMessages" | "hubSubscriptions"> {
  state: "up" | "down";
  since: number;
  address: string | undefined;
  server: string | undefined;
  lastError: string | undefined;
  rttMs: number | undefined;
  sentBytes: number;
  receivedBytes: number;
}

interface ForwardState extends Numbers<"backlogMessages" | "backlogBytes" | "oldestAgeMs"> {
  state: string;
  problem: string | undefined;
  leaving: string;
  forwarded: number;
  withheld: number;
  setAside: number;
  dropped: number;
  refused: number;
}

export interface Page {
  offset: number;
  limit: number;
}

/** One page, and how many there are on all pages. */
export interface Listing<Item> {
  items: Item[];
  total: number;
}

export const CLIENT_ORDERS = [
  "cid",
  "pending",
  "subs",
  "msgs_to",
  "msgs_from",
  "bytes_to",
  "bytes_from",
  "start",
  "uptime",
  "last",
  "idle",
  "rtt",
  "stop",
  "reason",
] as const;
export type ClientOrder = typeof CLIENT_ORDERS[number];

export interface ClientQuery extends Page {
  order: ClientOrder;
  state: "open" | "closed" | "all";
  cid?: number;
  user?: string;
  /** How many subscriptions to list for one client. */
  maxListedEach: number;
}

export interface ClientInfo extends Traffic {
  cid: number;
  transport: string;
  ip: string;
  port: number;
  startedAt: number;
  name: string | undefined;
  lang: string | undefined;
  version: string | undefined;
  user: string | undefined;
  pendingBytes: number;
  isLagging: boolean;
  subscriptions: number;
  listed: SubscriptionInfo[];
  /** When and why it ended, if it has. */
  stop?: { time: number; reason: string };
}

export interface SubscriptionInfo {
  subject: string;
  queue: string;
  sid: string;
  delivered: number;
  max: number;
  cid: number;
}

export interface CutOff {
  cid: number;
  name: string | undefined;
  ip: string;
  pendingBytes: number;
  time: number;
}
