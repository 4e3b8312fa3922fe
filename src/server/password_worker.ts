// Both sides of the thread that runs bcrypt. They share a file so that packers, which follow only
// imports, find the thread's code and its dependency. It lies outside core/broker because
// users' permission flags name this path.
const NAME = "skerry-passwords";
const scope = globalThis as unknown as Worker & { name?: string };

/** The file that Deno must be allowed to read: this one, or the bundle that holds it. */
export const PASSWORD_WORKER: URL = new URL(import.meta.url);
export const IS_PASSWORD_WORKER: boolean = scope.name === NAME;

/** The worker answers each [password, hash] with whether they match. */
export function startPasswordWorker(): Worker {
  return new Worker(import.meta.url, { type: "module", name: NAME });
}

if (IS_PASSWORD_WORKER) {
  scope.onmessage = async ({ data: [password, hash] }: MessageEvent<string[]>): Promise<void> => {
    const { compareSync } = await import("bcryptjs");
    scope.postMessage(compareSync(password, hash));
  };
}
