// Prints the files of one test task. Each test file is in exactly one group.
import { readdirSync } from "node:fs";

/** A file is in the first group that matches its path in tests/, so a new one is never left out. */
const GROUPS: Record<string, RegExp[]> = {
  std: [/^std\//],
  release: [/^(packaging|release)\//],
  docs: [/^(examples_test|manual\/)/, /(guide|tutorial)_test/],
  browser: [/^services\/monitor\/(dashboard|mqtt|.*_page)_test/, /^hub\/fleet\/server_test/],
  uplink: [
    /^hub\/(unpack\/|fleet\/list_test)/,
    /^services\/uplink\/.*\/faults_test/,
    /^services\/uplink\/forward\/(changes|copies|large|purge|retention|routes|trickle)_test/,
    /^services\/uplink\/mirror\/(buckets|streams)_test/,
    /^services\/uplink\/link\/transports_test/,
    /^services\/(monitor\/outage|status\/reporter)_test/,
  ],
  stress: [
    /^(bench|fuzz|pairs|soak)\//,
    /^core\/broker\/(overload|partial_input)_test/,
    /\/(crash|power_cut)_test/,
    /^data_folder\/under_load_test/,
    /^protocols\/mqtt\/faults_test/,
    /^relay\/(clock|memory|security\/pressure|security\/tls_stall)_test/,
    /^services\/logs\/(crowds|lost_link)_test/,
  ],
  quick: [/./],
};

function groupOf(path: string): string | undefined {
  return Object.keys(GROUPS).find((name) => GROUPS[name].some((pattern) => pattern.test(path)));
}

const files = readdirSync("tests", { recursive: true, encoding: "utf8" })
  .map((path) => path.replaceAll("\\", "/"))
  .filter((path) => path.endsWith("_test.ts") && groupOf(path) === Deno.args[0]);
console.log(files.sort().map((path) => `tests/${path}`).join(" "));
