import { tempDir } from "../support/processes.ts";

export const POSIX = { ignore: Deno.build.os === "windows" };

/** A folder with `relay.jsonc` in it, which `save` writes again, one key to a line. */
export async function site(options) {
  const dir = await tempDir(), file = `${dir.path}/relay.jsonc`;
  const save = (options) =>
    Deno.writeTextFile(
      file,
      typeof options === "string" ? options : JSON.stringify(options, null, 2),
    );
  await save(options);
  return { ...dir, file, save };
}
