// `deno bench` reports only time, so the count of collections goes in each benchmark's name.
const MESSAGES = 1_000_000;

/** Counts in a process of its own, where nothing else allocates. */
function countCollections(way: string, messages: number): number {
  const script = import.meta.resolve("./support/parse_traced.ts");
  const { success, stdout } = new Deno.Command(Deno.execPath(), {
    args: ["run", "--v8-flags=--trace-gc", script, way, `${messages}`],
    stderr: "inherit",
  }).outputSync();
  if (!success) throw new Error(`The run with ${way} failed`);
  return new TextDecoder().decode(stdout).match(/ ms: (Scavenge|Mark-|Minor)/g)?.length ?? 0;
}

for (const way of ["views", "copies"]) {
  // Starting and warming up collect too, so a run that does only those is taken off.
  const collections = Math.max(0, countCollections(way, MESSAGES) - countCollections(way, 0));
  if (way === "copies" && collections === 0) throw new Error("V8's trace has changed its form");
  Deno.bench(`${way}: ${collections} garbage collections`, {
    group: "start a process and parse 1,000,000 messages of 128 B",
    n: 1,
    warmup: 0,
  }, () => void countCollections(way, MESSAGES));
}
