// A disk in memory that knows what has been synced, and so what a power cut may take.
import { Buffer } from "node:buffer";
import { dirname } from "node:path";

const NOTHING = Buffer.alloc(0);

export class SimulatedDisk {
  /** By path. A file is `{ bytes, synced }`, and neither array is ever changed in place. */
  files = new Map();
  #durable = new Map();
  #locks = new Set();
  /** Awaited before each operation takes effect. It may throw, wait, or take a picture. */
  before = (_operation, _path) => {};
  capacity = Infinity;
  bytesRead = 0;

  get used() {
    return [...this.files.values()].reduce((sum, file) => sum + file.bytes.length, 0);
  }

  paths(suffix = "") {
    return [...this.files.keys()].filter((path) => path.endsWith(suffix)).sort();
  }

  get(path) {
    return Buffer.from(this.#file(path).bytes);
  }

  set(path, bytes) {
    const file = { bytes: Buffer.from(bytes), synced: Buffer.from(bytes) };
    this.files.set(path, file);
    this.#durable.set(path, file);
  }

  flip(path, position, bit = 0) {
    const bytes = this.get(path);
    bytes[position] ^= 1 << bit;
    this.set(path, bytes);
  }

  /** What a killed process leaves: all that it wrote, and no more of it synced than was. */
  afterKill() {
    const disk = new SimulatedDisk(), copies = new Map();
    const copy = (file) => copies.get(file) ?? copies.set(file, { ...file }).get(file);
    for (const [path, file] of this.files) disk.files.set(path, copy(file));
    for (const [path, file] of this.#durable) disk.#durable.set(path, copy(file));
    return disk;
  }

  /** Each unsynced change is lost, kept or half kept by `random`. With none, all are lost. */
  afterPowerCut(random = () => 0) {
    const disk = new SimulatedDisk();
    for (const path of new Set([...this.files.keys(), ...this.#durable.keys()])) {
      const file = (random() < 0.5 ? this.#durable : this.files).get(path);
      if (file) disk.set(path, surviving(file, random));
    }
    return disk;
  }

  async makeDirectory(path) {
    await this.before("makeDirectory", path);
  }

  async syncDirectory(path) {
    await this.before("syncDirectory", path);
    for (const name of this.#durable.keys()) if (dirname(name) === path) this.#durable.delete(name);
    for (const [name, file] of this.files) {
      if (dirname(name) === path) this.#durable.set(name, file);
    }
  }

  async lock(path) {
    await this.before("lock", path);
    if (this.#locks.has(path)) return undefined;
    this.#locks.add(path);
    return () => this.#locks.delete(path);
  }

  async list(path) {
    await this.before("list", path);
    const inside = this.paths().filter((name) => name.startsWith(`${path}/`));
    return [...new Set(inside.map((name) => name.slice(path.length + 1).split("/")[0]))];
  }

  async size(path) {
    await this.before("size", path);
    return this.#file(path).bytes.length;
  }

  async read(path, position, length) {
    await this.before("read", path);
    const bytes = new Uint8Array(this.#file(path).bytes.subarray(position, position + length));
    this.bytesRead += bytes.length;
    return bytes;
  }

  openToRead(path) {
    const file = this.#file(path);
    return {
      read: (into, position) => file.bytes.copy(into, 0, Math.min(position, file.bytes.length)),
      close() {},
    };
  }

  async openToAppend(path) {
    await this.before("open", path);
    if (!this.files.has(path)) this.files.set(path, { bytes: NOTHING, synced: NOTHING });
    const file = this.files.get(path);
    return {
      write: async (bytes) => {
        await this.before("write", path);
        const room = Math.max(0, this.capacity - this.used);
        file.bytes = Buffer.concat([file.bytes, bytes.subarray(0, room)]);
        if (room < bytes.length) throw Object.assign(new Error("No space"), { code: "ENOSPC" });
      },
      truncate: async (size) => {
        await this.before("truncate", path);
        file.bytes = file.bytes.subarray(0, size);
      },
      sync: async () => {
        await this.before("sync", path);
        file.synced = file.bytes;
      },
      close() {},
    };
  }

  async rename(from, to) {
    await this.before("rename", from);
    this.files.set(to, this.#file(from));
    this.files.delete(from);
  }

  async remove(path) {
    await this.before("remove", path);
    this.files.delete(path);
  }

  #file(path) {
    if (!this.files.has(path)) throw new Deno.errors.NotFound(path);
    return this.files.get(path);
  }
}

function surviving({ bytes, synced }, random) {
  const fate = random(), extra = bytes.length - synced.length;
  if (fate < 0.25) return synced;
  if (fate < 0.5 || extra <= 0) return bytes;
  const somewhere = () => synced.length + Math.floor(random() * (extra + 1));
  if (fate < 0.75) return bytes.subarray(0, somewhere());
  // The size reached the disk, but not every page.
  const [start, end] = [somewhere(), somewhere()].sort((a, b) => a - b);
  return Buffer.from(bytes).fill(0, start, end);
}
