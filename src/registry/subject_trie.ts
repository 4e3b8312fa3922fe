import type { WireText } from "../protocol/text.ts";
import type { Topic } from "./topic.ts";

class Node {
  children: Map<string, Node> | undefined = undefined;
  plain: Topic | undefined = undefined;
  queues: Map<WireText, Topic> | undefined = undefined;

  get isEmpty(): boolean {
    return !this.plain && !this.children?.size && !this.queues?.size;
  }

  collect(topics: Topic[]): void {
    if (this.plain) topics.push(this.plain);
    if (this.queues) { for (const topic of this.queues.values()) topics.push(topic); }
  }
}

/** Topics by the tokens of their filters. It walks in loops, since a filter may be very deep. */
export class SubjectTrie {
  readonly #root = new Node();

  get(filter: WireText, queue: WireText): Topic | undefined {
    let node: Node | undefined = this.#root;
    for (const token of filter.split(".")) node = node?.children?.get(token);
    return queue ? node?.queues?.get(queue) : node?.plain;
  }

  add(topic: Topic): void {
    let node = this.#root;
    for (const token of topic.filter.split(".")) {
      const children = node.children ??= new Map<string, Node>();
      if (!children.has(token)) children.set(token, new Node());
      node = children.get(token)!;
    }
    if (topic.queue) (node.queues ??= new Map()).set(topic.queue, topic);
    else node.plain = topic;
  }

  /** Also frees the nodes that only led to it. */
  delete(topic: Topic): void {
    const tokens = topic.filter.split("."), path = [this.#root];
    for (const token of tokens) path.push(path.at(-1)!.children!.get(token)!);
    if (topic.queue) path.at(-1)!.queues!.delete(topic.queue);
    else path.at(-1)!.plain = undefined;
    while (path.length > 1 && path.pop()!.isEmpty) path.at(-1)!.children!.delete(tokens.pop()!);
  }

  /** The topics whose filters match `subject`. One with an empty token matches none. */
  match(subject: WireText): Topic[] {
    const topics: Topic[] = [];
    let level = [this.#root];
    for (const token of subject.split(".")) {
      if (token === "") return [];
      const next: Node[] = [];
      for (const { children } of level) {
        if (!children) continue;
        children.get(">")?.collect(topics);
        const any = children.get("*");
        if (any) next.push(any);
        const exact = token === "*" || token === ">" ? undefined : children.get(token);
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
      for (const child of node.children?.values() ?? []) nodes.push(child);
    }
    return topics;
  }
}
