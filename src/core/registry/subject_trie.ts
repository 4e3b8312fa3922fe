import type { WireText } from "../message/text.ts";
import { Topic } from "./topic.ts";

class Node {
  readonly parent: Node | undefined;
  readonly token: string;
  plain: Topic | undefined = undefined;
  queues: Map<WireText, Topic> | undefined = undefined;
  /** Most nodes have one child at most, and a Map would be four times their size. */
  #children: Node | Map<string, Node> | undefined = undefined;

  constructor(parent: Node | undefined, token: string) {
    this.parent = parent;
    this.token = token;
  }

  get isEmpty(): boolean {
    return !this.plain && !this.#children && !this.queues?.size;
  }

  children(): Iterable<Node> {
    const children = this.#children;
    return children instanceof Map ? children.values() : children ? [children] : [];
  }

  child(token: string): Node | undefined {
    const children = this.#children;
    if (children instanceof Map) return children.get(token);
    return children?.token === token ? children : undefined;
  }

  addChild(token: string): Node {
    const child = new Node(this, token), children = this.#children;
    if (children instanceof Map) children.set(token, child);
    else if (children) this.#children = new Map().set(children.token, children).set(token, child);
    else this.#children = child;
    return child;
  }

  removeChild({ token }: Node): void {
    const children = this.#children;
    if (children instanceof Map && children.size > 1) children.delete(token);
    else this.#children = undefined;
  }

  collect(topics: Topic[]): void {
    if (this.plain) topics.push(this.plain);
    for (const topic of this.queues?.values() ?? []) topics.push(topic);
  }
}

/** Topics by the tokens of their filters. It walks in loops, since a filter may be very deep. */
export class SubjectTrie {
  readonly #root = new Node(undefined, "");

  /** The topic for a filter and a queue. If there was none, it is new and has no members. */
  obtain(filter: WireText, queue: WireText): Topic {
    const node = this.#reach(filter);
    if (!queue) return node.plain ??= new Topic(filter, queue);
    const queues = node.queues ??= new Map<WireText, Topic>();
    if (!queues.has(queue)) queues.set(queue, new Topic(filter, queue));
    return queues.get(queue)!;
  }

  /** Also frees the nodes that only led to it. */
  delete(topic: Topic): void {
    let node = this.#reach(topic.filter);
    if (topic.queue) node.queues!.delete(topic.queue);
    else node.plain = undefined;
    for (; node.parent && node.isEmpty; node = node.parent) node.parent.removeChild(node);
  }

  /** The topics whose filters match `subject`. One with an empty token matches none. */
  match(subject: WireText): Topic[] {
    const topics: Topic[] = [];
    let level = [this.#root];
    for (const token of subject.split(".")) {
      if (token === "") return [];
      const next: Node[] = [];
      for (const node of level) {
        node.child(">")?.collect(topics);
        const any = node.child("*");
        if (any) next.push(any);
        const exact = token === "*" || token === ">" ? undefined : node.child(token);
        if (exact) next.push(exact);
      }
      level = next;
    }
    for (const node of level) node.collect(topics);
    return topics;
  }

  all(): Topic[] {
    const topics: Topic[] = [], nodes = [this.#root];
    for (let node; (node = nodes.pop());) {
      node.collect(topics);
      for (const child of node.children()) nodes.push(child);
    }
    return topics;
  }

  /** Makes the nodes that are missing. It avoids `split`, which is several times slower. */
  #reach(filter: WireText): Node {
    let node = this.#root;
    for (let start = 0; start <= filter.length;) {
      const dot = filter.indexOf(".", start), end = dot < 0 ? filter.length : dot;
      const token = filter.slice(start, end);
      node = node.child(token) ?? node.addChild(token);
      start = end + 1;
    }
    return node;
  }
}
