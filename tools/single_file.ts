// The entry of dist/skerry.js. The password worker loads that same file, and must run no command.
import { IS_PASSWORD_WORKER } from "../src/server/password_worker.ts";

if (!IS_PASSWORD_WORKER) await import("../src/cli/main.ts");
