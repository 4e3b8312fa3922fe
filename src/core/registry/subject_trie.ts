import type { SubjectRule } from "../message/subject_rule.ts";
import type { WireText } from "../message/text.ts";
import { idOf, Topic } from "./topic.ts";

class Node {
  readonly parent: Node | undefined;
  readonly token: string;
  /** Most nodes have one topic at most. */
  first: Topic | undefined = undefined;
  others: Map<string, Topic> | undefined = undefined;
  /** Most nodes have one child at most, and a Map would be four times their size. */
  #children: Node | Map<string, Node> | undefined = undefined;

  constructor(parent: Node | undefined, token: string) {
    this.parent = parent;
    this.token = token;
  }

  get isEmpty(): boolean {
    return !this.first && !this.#children && !this.others?.size;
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
    if (this.first) topics.push(this.first);
    for (const topic of this.others?.values() ?? []) topics.push(topic);
  }
}

/** Topics by the tokens of their filters. It walks in loops, since a filter may be very deep. */
export class SubjectTrie {
  readonly #root = new Node(undefined, "");

  /** If there was no such topic, it is new and has no members. */
  obtain(filter: WireText, queue: WireText, rule: SubjectRule | undefined): Topic {
    const node = this.#reach(filter), { first, others } = node;
    if (first?.queue === queue && first.rule === rule) return first;
    if (!first && !others?.size) return node.first = new Topic(filter, queue, rule);
    return (node.others ??= new Map<string, Topic>())
      .getOrInsertComputed(keyOf(queue, rule), () => new Topic(filter, queue, rule));
  }

  /** Also frees the nodes that only led to it. */
  delete(topic: Topic): void {
    let node = this.#reach(topic.filter);
    if (node.first === topic) node.first = undefined;
    else node.others!.delete(keyOf(topic.queue, topic.rule));
    for (; node.parent && node.isEmpty; node = node.parent) node.parent.removeChild(node);
  }

  /** The topics whose filters match `subject`. One with an empty token matches none. */
  match(subject: WireText): Topic[] {
    const topics: Topic[] = [], tokens = subject.split(".");
    if (tokens.includes("")) return topics;
    for (const node of this.#walk(tokens, topics)) node.collect(topics);
    return topics;
  }

  /** Whether a filter that overlaps `filter`, which ends in `*`, may have a literal in that place. */
  namesLastToken(filter: WireText): boolean {
    return this.#walk(filter.split(".").slice(0, -1), []).some((node) =>
      Iterator.from(node.children()).some(({ token }) => token !== "*" && token !== ">")
    );
  }

  /** Whether any filter may match a subject that begins with `stem`, which ends in a dot. */
  reachesUnder(stem: WireText): boolean {
    const topics: Topic[] = [];
    return this.#walk(stem.split(".").slice(0, -1), topics).length > 0 || topics.length > 0;
  }

  /** Gives the nodes that `tokens` lead to, and adds the topics that end in `>` on the way. */
  #walk(tokens: string[], topics: Topic[]): Node[] {
    let level = [this.#root];
    for (const token of tokens) {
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
    return level;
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

function keyOf(queue: WireText, rule: SubjectRule | undefined): string {
  return rule ? `${queue} ${idOf(rule)}` : queue;
}
