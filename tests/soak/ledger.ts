/** Gathers what a soak has counted, and its first failure. */
export class Ledger {
  counts = {};
  /** The latest sample of each watched site. */
  usage = {};
  failure = undefined;

  count(what, by = 1) {
    this.counts[what] = (this.counts[what] ?? 0) + by;
  }

  /** Does not throw, as the client whose handler calls it would catch that. */
  fail(error) {
    this.failure ??= error;
  }

  expect(condition, problem) {
    if (!condition) this.fail(new Error(problem));
  }
}

/** The text of message `number`. All of it follows from that, so a changed byte shows. */
export const textOf = (number, repeats = number % 17) => `${number} `.repeat(1 + repeats);

/** One reader's view of one writer, who numbers its messages from 0. */
export class Sequence {
  next = 0;

  constructor(ledger, kind, name) {
    Object.assign(this, { ledger, kind, name });
  }

  see(number, count = 1) {
    if (number !== this.next) {
      const fault = number < this.next ? "A duplicate or disorder" : "A loss or disorder";
      this.ledger.fail(new Error(`${fault} in ${this.name}: got ${number}, not ${this.next}`));
    }
    this.next = number + count;
    this.ledger.count(this.kind, count);
  }

  read(text, repeats?) {
    const number = parseInt(text);
    this.ledger.expect(text === textOf(number, repeats), `${this.name} changed message ${number}`);
    this.see(number);
  }
}
