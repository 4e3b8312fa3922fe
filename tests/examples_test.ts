// Runs each example in the docs as a program of its own, with its types checked.
import { assert, assertEquals } from "./support/assert.ts";
import { ROOT, spawn, tempDir } from "./support/processes.ts";

const FENCE = /^(?: *\*)? *```(?:ts|typescript|js|javascript)\b/gm;

/** How many examples of a page are marked `ignore`, because they need a server set up for them. */
const RUN_ELSEWHERE = {
  [`${ROOT}docs/guides/jetstream.md`]: 2, // tests/manual/jetstream_test.ts
  [`${ROOT}docs/guides/summarise.md`]: 2, // tests/manual/summarise_test.ts
  [`${ROOT}docs/reference/security.md`]: 1, // tests/manual/security_test.ts
};

function* filesIn(dir, ending) {
  for (const { name, isDirectory } of Deno.readDirSync(dir)) {
    if (isDirectory) yield* filesIn(`${dir}/${name}`, ending);
    else if (name.endsWith(ending)) yield `${dir}/${name}`;
  }
}

async function runExamples(paths) {
  const count = (path) =>
    (Deno.readTextFileSync(path).match(FENCE)?.length ?? 0) - (RUN_ELSEWHERE[path] ?? 0);
  const files = paths.filter(count), expected = files.reduce((sum, path) => sum + count(path), 0);
  assert(expected > 0, "There are no examples");
  // What an example writes to a relative path must not land in the checkout.
  await using dir = await tempDir();
  const args = ["test", "-A", "--doc", "--config", `${ROOT}deno.json`, ...files];
  await using run = spawn(Deno.execPath(), args, {
    cwd: dir.path,
    signal: AbortSignal.timeout(120_000),
  });
  const { code } = await run.status;
  assertEquals(code, 0, run.stdout + run.stderr);
  // An example that is marked `ignore` is not counted as passed.
  assertEquals(Number(/^ok \| (\d+) passed/m.exec(run.stdout)[1]), expected, run.stdout);
}

Deno.test("Every example in the README runs", () => runExamples([`${ROOT}README.md`]));

Deno.test("Every example in the manual runs", () =>
  runExamples([...filesIn(`${ROOT}docs`, ".md")]));

Deno.test("Every example in the API docs runs", () =>
  runExamples([`${ROOT}mod.ts`, ...filesIn(`${ROOT}src`, ".ts")]));
