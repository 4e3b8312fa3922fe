import { Buffer } from "node:buffer";
import type { WireText } from "./text.ts";

const DOT = 46;

/** The filters that share their first tokens. */
class Node {
  /** The token that leads here. */
  readonly token: string;
  /** Another token with the same hash. */
  readonly twin: Node | undefined;
  literals: Map<number, Node> | undefined = undefined;
  star: Node | undefined = undefined;
  hasTail = false;
  isEnd = false;

  constructor(token: string = "", twin?: Node) {
    this.token = token;
    this.twin = twin;
  }
}

/**
 * Tells from a subject's bytes whether any of some fixed filters matches it. It remembers nothing,
 * so its size does not depend on the traffic, nor its speed on the number of filters.
 */
export class FilterSet {
  readonly #root = new Node();

  constructor(filters: readonly WireText[]) {
    for (const filter of filters) this.#add(filter);
  }

  /** A wildcard in the subject counts as an ordinary token, and an empty token matches nothing. */
  matches(bytes: Uint8Array, start: number, end: number): boolean {
    return matchesFrom(this.#root, bytes, start, end);
  }

  #add(filter: WireText): void {
    let node = this.#root;
    for (const token of filter.split(".")) {
      if (token === ">") return void (node.hasTail = true);
      node = token === "*" ? node.star ??= new Node() : obtainChild(node, token);
    }
    node.isEnd = true;
  }
}

function obtainChild(parent: Node, token: string): Node {
  const bytes = Buffer.from(token, "latin1"), hash = bytes.reduce(mix, 0);
  const known = findChild(parent, hash, bytes, 0, bytes.length);
  if (known) return known;
  const child = new Node(token, parent.literals?.get(hash));
  (parent.literals ??= new Map()).set(hash, child);
  return child;
}

function findChild(
  parent: Node,
  hash: number,
  bytes: Uint8Array,
  start: number,
  end: number,
): Node | undefined {
  for (let node = parent.literals?.get(hash); node; node = node.twin) {
    const { token } = node;
    let same = 0;
    while (same < token.length && token.charCodeAt(same) === bytes[start + same]) same++;
    if (same === token.length && start + same === end) return node;
  }
  return undefined;
}

function matchesFrom(node: Node, bytes: Uint8Array, start: number, end: number): boolean {
  if (start > end) return node.isEnd;
  if (node.hasTail) return hasNoEmptyToken(bytes, start, end);
  let at = start, hash = 0;
  for (; at < end && bytes[at] !== DOT; at++) hash = mix(hash, bytes[at]);
  if (at === start) return false;
  const child = findChild(node, hash, bytes, start, at);
  return (child !== undefined && matchesFrom(child, bytes, at + 1, end)) ||
    (node.star !== undefined && matchesFrom(node.star, bytes, at + 1, end));
}

function hasNoEmptyToken(bytes: Uint8Array, start: number, end: number): boolean {
  let previous = DOT;
  for (let at = start; at < end; previous = bytes[at++]) {
    if (previous === DOT && bytes[at] === DOT) return false;
  }
  return previous !== DOT;
}

/** It stays a small integer, which a Map finds fastest. */
function mix(hash: number, byte: number): number {
  return (Math.imul(hash, 31) + byte) & 0x3fffffff;
}
