/** Makes the creations, renames and removals in a directory survive a power cut. */
export async function syncDirectory(path: string): Promise<void> {
  if (Deno.build.os === "windows") return; // It has no such call.
  using directory = await Deno.open(path);
  await directory.sync();
}
