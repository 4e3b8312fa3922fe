import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { assert, assertEquals } from "../support/assert.ts";
import { ROOT } from "../support/processes.ts";

const filesIn = (folder, ending) =>
  readdirSync(ROOT + folder, { recursive: true }).filter((name) => name.endsWith(ending))
    .map((name) => join(ROOT, folder, name));
const proseOf = (page) => Deno.readTextFileSync(page).replace(/^```[^]*?^```/gm, "");
const README = join(ROOT, "README.md"), PAGES = filesIn("docs", ".md");

function linksOf(page) {
  return [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)]
    .map(([link, path, anchor]) => ({
      link,
      anchor,
      target: path ? join(dirname(page), path) : page,
    }));
}

function anchorsOf(page) {
  return proseOf(page).match(/(?<=^#+ ).*/gm)
    .map((title) => title.toLowerCase().replace(/[^\p{L}\d _-]/gu, "").replaceAll(" ", "-"));
}

Deno.test("Every link in the manual leads to a page and a heading that exist", () => {
  const broken = [README, ...PAGES].flatMap((page) =>
    linksOf(page)
      .filter(({ target, anchor }) =>
        !existsSync(target) || (anchor && !anchorsOf(target).includes(anchor))
      )
      .map(({ link }) => `${page.slice(ROOT.length)} ${link}`)
  );
  assertEquals(broken, []);
});

Deno.test("The README lists every page of the manual", () => {
  const listed = linksOf(README).map(({ target }) => target);
  assertEquals(PAGES.filter((page) => !listed.includes(page)), []);
});

Deno.test("Every page that the source names exists", () => {
  const named = [".ts", ".js"].flatMap((ending) => filesIn("src", ending))
    .flatMap((file) => Deno.readTextFileSync(file).match(/docs\/[\w/-]+\.md/g) ?? []);
  assert(named.length > 0, "no page is named");
  assertEquals(named.filter((page) => !existsSync(ROOT + page)), []);
});
