/** A smaller message is gathered without asking: it is no larger than a read buffer. */
export const MIN_CLAIMED_BYTES = 8 << 10;

const TICK_MS = 1000;
/** While others wait, a sender loses its room after this many ticks in a row below this pace. */
const MAX_SLOW_TICKS = 2, MIN_BYTES_PER_TICK = 8 << 10;

/** A connection that is in the middle of a large message. */
export interface Sender {
  readonly input: { readonly receivedBytes: number; readonly isHeld: boolean };
  /** It must `release` its claim. */
  dropAsStale(why: string): void;
}

interface Claim {
  readonly sender: Sender;
  readonly bytes: number;
  admit: (() => void) | undefined;
  seenBytes: number;
  slowTicks: number;
}

/**
 * Bounds the memory of messages that have only partly arrived. A sender claims room for all of its
 * message before more is read, so whoever has begun can finish. The others wait in their sockets.
 */
export class InputBudget {
  readonly #maxBytes: number;
  readonly #admitted = new Map<Sender, Claim>();
  /** In order of arrival. */
  readonly #waiting: Claim[] = [];
  #claimedBytes = 0;
  #admissions = 0;
  #timer: ReturnType<typeof setInterval> | undefined;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  /** Gives a promise if the sender must wait. It settles on admission, or on `release`. */
  claim(sender: Sender, bytes: number): Promise<void> | undefined {
    const claim: Claim = { sender, bytes, admit: undefined, seenBytes: 0, slowTicks: 0 };
    if (this.#waiting.length === 0 && this.#fits(claim)) return void this.#admit(claim);
    this.#waiting.push(claim);
    this.#timer ??= setInterval(() => this.#dropStalled(), TICK_MS);
    return new Promise((admit) => claim.admit = admit);
  }

  release(sender: Sender): void {
    const admitted = this.#admitted.get(sender);
    if (admitted) {
      this.#claimedBytes -= admitted.bytes;
      this.#admitted.delete(sender);
    } else {
      const place = this.#waiting.findIndex((claim) => claim.sender === sender);
      if (place >= 0) this.#waiting.splice(place, 1)[0].admit!();
    }
    this.#admitWaiting();
  }

  #fits({ bytes }: Claim): boolean {
    return this.#admitted.size === 0 || this.#claimedBytes + bytes <= this.#maxBytes;
  }

  #admit(claim: Claim): void {
    this.#admitted.set(claim.sender, claim);
    this.#claimedBytes += claim.bytes;
    claim.seenBytes = claim.sender.input.receivedBytes;
    claim.admit?.();
  }

  /** Oldest and newest take turns, so that none starves, nor waits behind a crowd that has stalled. */
  #admitWaiting(): void {
    while (this.#waiting.length > 0) {
      const isOldest = this.#admissions % 2 === 0;
      if (!this.#fits(this.#waiting.at(isOldest ? 0 : -1)!)) return;
      this.#admissions++;
      this.#admit(isOldest ? this.#waiting.shift()! : this.#waiting.pop()!);
    }
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  #dropStalled(): void {
    for (const [sender, claim] of [...this.#admitted]) {
      const { receivedBytes, isHeld } = sender.input;
      const isSlow = !isHeld && receivedBytes - claim.seenBytes < MIN_BYTES_PER_TICK;
      claim.slowTicks = isSlow ? claim.slowTicks + 1 : 0;
      claim.seenBytes = receivedBytes;
      if (claim.slowTicks < MAX_SLOW_TICKS || this.#waiting.length === 0) continue;
      sender.dropAsStale("Dropped a client that stalled in a large message while others waited");
    }
  }
}
