// A parser carries a frame that is cut by the end of a chunk over to the next.
import { BlockPool, type PooledBlock } from "./block_pool.ts";

/** Shared, so that an idle parser needs no buffer of its own. */
const pool = new BlockPool(2 << 20);

/** Adds `part` to `carry`, or moves both to a block with room for at least `frameBytes`. */
export function gather(
  carry: PooledBlock | undefined,
  part: Uint8Array,
  frameBytes: number = 0,
): PooledBlock {
  if (!carry || carry.room < part.length) {
    const larger = pool.take(Math.max(frameBytes, (carry?.length ?? 0) + part.length));
    if (carry) larger.putBytes(carry.view());
    releaseCarry(carry);
    carry = larger;
  }
  carry.putBytes(part);
  return carry;
}

export function releaseCarry(carry: PooledBlock | undefined): void {
  if (carry) pool.release(carry);
}
