import { withRoom } from "./columns.ts";

/**
 * The offsets of each subject's messages, for a log that keeps only a few of each: finding the
 * oldest by a search would pass every other subject on the way. The lists are rings of nodes.
 */
export class History {
  /** By subject id: its newest node, whose next is its oldest. Node 0 stands for none. */
  #newest = new Int32Array(0);
  #next = new Int32Array(1);
  #offsets = new Float64Array(1);
  #end = 1;
  #free = 0;

  get memoryBytes(): number {
    return this.#newest.byteLength + 12 * this.#end;
  }

  oldestOf(id: number): number {
    return this.#offsets[this.#next[this.#newest[id]]];
  }

  newestOf(id: number): number {
    return this.#offsets[this.#newest[id]];
  }

  add(id: number, offset: number): void {
    const node = this.#free || this.#end++;
    const next = this.#next = withRoom(this.#next, this.#end);
    const newest = (this.#newest = withRoom(this.#newest, id + 1))[id];
    if (node === this.#free) this.#free = next[node];
    (this.#offsets = withRoom(this.#offsets, this.#end))[node] = offset;
    next[node] = newest === 0 ? node : next[newest];
    if (newest !== 0) next[newest] = node;
    this.#newest[id] = node;
  }

  /** The offset must be in the subject's list. */
  remove(id: number, offset: number): void {
    const next = this.#next, newest = this.#newest[id];
    let before = newest;
    while (this.#offsets[next[before]] !== offset) before = next[before];
    const node = next[before];
    next[before] = next[node];
    if (node === newest) this.#newest[id] = before === node ? 0 : before;
    next[node] = this.#free;
    this.#free = node;
  }
}
