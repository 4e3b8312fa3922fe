import type { Command } from "commander";
import type { Progress } from "../data_folder/copier.ts";
import type { Manifest } from "../data_folder/manifest.ts";
import { counted, writeLine } from "./output.ts";
import { showProgress } from "./progress.ts";

export function addBackupCommands(program: Command): void {
  program.command("backup")
    .description("Copy a relay's data into a folder, also while the relay runs")
    .argument("<to>", "a new or empty folder")
    .requiredOption("--data <dir>", "the relay's data folder")
    .addHelpText("after", "\nExample:\n  skerry backup --data ./data /mnt/usb/monday")
    .action(async (to: string, { data }: { data: string }) => {
      const { backUp } = await import("../data_folder/backup.ts");
      const manifest = await shown("Backing up", (progress) => backUp(data, to, progress));
      writeLine(`Backed up ${contentsOf(manifest)} into ${to}`);
    });
  program.command("restore")
    .description("Check a backup, and fill an empty data folder from it")
    .argument("<from>", "the folder of a backup")
    .requiredOption("--data <dir>", "the relay's data folder, which must be new or empty")
    .addHelpText("after", "\nExample:\n  skerry restore --data ./data /mnt/usb/monday")
    .action(async (from: string, { data }: { data: string }) => {
      const { restore } = await import("../data_folder/restore.ts");
      const manifest = await shown("Restoring", (progress) => restore(data, from, progress));
      writeLine(`Restored ${contentsOf(manifest)} into ${data}, as of ${manifest.time}`);
    });
}

async function shown<T>(label: string, work: (progress: Progress) => Promise<T>): Promise<T> {
  const progress = { doneBytes: 0, totalBytes: 0 };
  using _shown = showProgress(() => {
    const { doneBytes, totalBytes } = progress;
    if (totalBytes === 0) return `${label}: looking at the files`;
    const percent = Math.floor(100 * doneBytes / totalBytes);
    return `${label}: ${mebibytes(doneBytes)} of ${mebibytes(totalBytes)} MiB (${percent}%)`;
  });
  return await work(progress);
}

function contentsOf({ files }: Manifest): string {
  const bytes = files.reduce((sum, { size }) => sum + size, 0);
  return `${counted(files.length, "file")} (${mebibytes(bytes)} MiB)`;
}

function mebibytes(bytes: number): string {
  return (bytes / 2 ** 20).toFixed(1);
}
