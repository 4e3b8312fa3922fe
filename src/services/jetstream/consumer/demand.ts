import type { ConsumerConfig } from "./config.ts";
import type { Destination } from "./destination.ts";

/** What pulls and pushing need of their consumer. Times are the log's, in milliseconds. */
export interface Supply {
  readonly config: ConsumerConfig;
  /** How many messages it could deliver. */
  readonly available: number;
  now(): number;
  wake(): void;
  /** Has `tick` called at that time, or sooner. */
  tickAt(time: number): void;
  /** The values of a heartbeat. */
  progress(): Record<string, number>;
}

/** Who wants a consumer's messages, and how many. */
export interface Demand {
  /** Whether anyone is there, which keeps the consumer from being deleted as inactive. */
  readonly isPresent: boolean;
  /** Whether it surely wants nothing. This is asked at each commit, so it is cheap. */
  readonly isIdle: boolean;
  /** Whether it would take a message now. */
  isOpen(): boolean;
  /** Where a message of that size goes. Nothing means that `isOpen` must be asked again. */
  claim(bytes: number): Destination | undefined;
  /** The message is in the outlet. */
  sent(now: number): void;
  /** The consumer stops for now. If it `isDrained`, that is because it has no more messages. */
  rest(isDrained: boolean): void;
  /** Gives the time of the next. */
  tick(now: number): number;
  /** With a status, it tells those who wait. */
  close(status?: string): void;
}
