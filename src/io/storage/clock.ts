/** A clock that differs from the time that has passed by this much has been set. */
export const STEP_MS = 1000;

/** A clock that shows an earlier time has not been set. */
const EARLIEST_CREDIBLE = Date.UTC(2020, 0);

/** How long the machine has been up, and which start of it that counts from. */
export interface Boot {
  readonly id: string;
  readonly uptimeMs: number;
}

/** The clocks of a machine, in milliseconds. */
export interface Clock {
  /** Since 1970, in whole numbers. It may jump either way, so it measures no ages. */
  wall(): number;
  /** Since any moment of this process. It never jumps. */
  elapsed(): number;
  /** Measures time between two processes, where the system tells it. */
  boot?(): Boot | undefined;
}

export const systemClock: Clock = {
  wall: () => Date.now(),
  elapsed: () => performance.now(),
  boot(): Boot | undefined {
    // Deno opens /proc only with all permissions, and would otherwise ask at the terminal.
    const names = ["read", "write", "run", "ffi", "env", "sys"] as const;
    if (names.some((name) => Deno.permissions.querySync({ name }).state !== "granted")) return;
    try {
      const id = Deno.readTextFileSync("/proc/sys/kernel/random/boot_id").trim();
      return { id, uptimeMs: Math.round(1000 * parseFloat(Deno.readTextFileSync("/proc/uptime"))) };
    } catch {
      return undefined; // Only Linux has these.
    }
  },
};

export function isCredible(wall: number): boolean {
  return wall >= EARLIEST_CREDIBLE;
}

/** The moment at which it was made. Its date moves when the clock is set, so its age stays true. */
export class Moment {
  readonly #clock: Clock;
  readonly #elapsed: number;
  #wall: number;

  constructor(clock: Clock = systemClock) {
    this.#clock = clock;
    this.#wall = clock.wall();
    this.#elapsed = clock.elapsed();
  }

  get ageMs(): number {
    return this.#clock.elapsed() - this.#elapsed;
  }

  /** Since 1970. */
  get time(): number {
    const wall = Math.round(this.#clock.wall() - this.ageMs);
    if (Math.abs(wall - this.#wall) >= STEP_MS) this.#wall = wall;
    return this.#wall;
  }
}
