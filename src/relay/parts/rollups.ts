import { RollupService } from "../../services/rollup/service.ts";
import type { RollupStats } from "../../services/rollup/stats.ts";
import type { Part, PartContext } from "./part.ts";

export type { RollupStats };

export function startRollups(context: PartContext): Promise<Part<RollupStats>> {
  const { settings: { rollups = [], dataDir }, broker } = context;
  const directory = dataDir === undefined ? undefined : `${dataDir}/rollups`;
  return RollupService.start({ rules: rollups, broker, directory });
}
