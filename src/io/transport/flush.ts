// Decides when the outboxes that have gained bytes start their writes. One event loop serves them
// all, so this state is the process's.
import { yieldToEventLoop } from "../../core/time/waiting.ts";

/** What a flush needs of an outbox. */
interface Flushable {
  readonly pendingBytes: number;
  readonly startsWithCopy: boolean;
  flush(): void;
}

const touched: Flushable[] = [];
let flushIsDue = false;

/** Tokio, under Deno, gives a task this many operations in a turn, and defers the rest. */
export const WRITES_PER_TURN = 128;

/** Whether an outbox has been given a copy though it had enough for a good write already. */
let hasCopiesEnough = false;
let waitingForTurn = 0;

/**
 * The further turns it will take to start the writes of a flush made now. Copies do not count while
 * more input could still join them, since all that an outbox has at its turn goes in one write.
 */
export function turnsToFlush(): number {
  let writes = hasCopiesEnough ? waitingForTurn : 0;
  for (let i = 0; i < touched.length; i++) {
    if (hasCopiesEnough || !touched[i].startsWithCopy) writes++;
  }
  hasCopiesEnough = false;
  return Math.floor(writes / WRITES_PER_TURN);
}

/** Adds an outbox to the next flush. If it `isPatient`, that waits for every promise that is ready. */
export function touch(outbox: Flushable, isPatient: boolean): void {
  touched.push(outbox);
  // Touching `process` loads 2 MiB, which a plain relay is spared.
  if (!flushIsDue) (isPatient ? process.nextTick : queueMicrotask)(flushTouched);
  flushIsDue = true;
}

/** An outbox has been given a copy, and now has so much to send. */
export function noteCopy(pendingBytes: number): void {
  hasCopiesEnough ||= pendingBytes > GOOD_WRITE_BYTES;
}

/** Promises that `flushTouched` will be called before the event loop next runs. */
export function beginGathering(): void {
  flushIsDue = true;
}

/** Output beyond this leaves the CPU's cache before it is written, unless the writes would be tiny. */
const GOOD_FLUSH_BYTES = 1 << 20;
export const GOOD_WRITE_BYTES = 60 << 10;

/** Writes below this size cost more in calls than in copying. */
const SMALL_WRITE_BYTES = 16 << 10;

/** Whether a flush now would be many small writes, which more input could make larger. */
export function isFlushScattered(): boolean {
  const bytes = touched.reduce((sum, outbox) => sum + outbox.pendingBytes, 0);
  return touched.length > 4 && bytes < touched.length * SMALL_WRITE_BYTES;
}

/** Starts a write for each outbox that has gained bytes. Returns their size, with 1 as the best. */
export function flushTouched(): number {
  const goodBytes = Math.max(GOOD_FLUSH_BYTES, touched.length * GOOD_WRITE_BYTES);
  let bytes = 0;
  for (let i = 0; i < touched.length; i++) {
    bytes += touched[i].pendingBytes;
    touched[i].flush();
  }
  touched.length = 0;
  flushIsDue = false;
  return bytes / goodBytes;
}

let thisTurn: Promise<void> | undefined, nextTurn: Promise<void> | undefined, copies = 0;

/**
 * Lets only so many copies be made in a turn, so that those of the next reuse their blocks. Call
 * `endTurnToCopy` when the wait is over.
 */
export function turnToCopy(): Promise<void> | undefined {
  waitingForTurn++;
  if (copies++ % WRITES_PER_TURN === 0) {
    thisTurn = nextTurn;
    nextTurn = Promise.resolve(thisTurn).then(yieldToEventLoop);
  }
  return thisTurn;
}

export function endTurnToCopy(): void {
  waitingForTurn--;
}
