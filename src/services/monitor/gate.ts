import { createHash, timingSafeEqual } from "node:crypto";

const LOOPBACK = /^(127(\.\d+){3}|\[::1\])$/;
const ADDRESS = /^(\d+(\.\d+){3}|\[.*\])$/;

export function refusal(status: number, error: string, headers?: HeadersInit): Response {
  return Response.json({ error }, { status, headers });
}

/** Decides who may read. Each check gives a refusal, or nothing. */
export class Gate {
  readonly #names: Set<string>;
  readonly #hostsOption: string;
  readonly #isLoopback: boolean;
  readonly #tokenDigest: Uint8Array | undefined;

  /** `hostsOption` is what the user knows `hosts` as. */
  constructor(
    options: { hostname: string; hosts: string[]; token?: string },
    isLoopback: boolean,
    hostsOption: string = "monitor.hosts",
  ) {
    this.#hostsOption = hostsOption;
    const names = ["localhost", options.hostname, ...options.hosts];
    this.#names = new Set(names.map((name) => name.toLowerCase()));
    this.#isLoopback = isLoopback;
    this.#tokenDigest = options.token === undefined ? undefined : digest(options.token);
  }

  get isOpenToNetwork(): boolean {
    return !this.#isLoopback && !this.#tokenDigest;
  }

  /**
   * A web page can point its own name at this machine and then read from it, but the request still
   * carries that name. An address cannot be pointed elsewhere. The port is free, for tunnels.
   */
  checkHost(request: Request): Response | undefined {
    const host = URL.parse(request.url)?.hostname ?? "";
    if (this.#names.has(host) || (this.#isLoopback ? LOOPBACK : ADDRESS).test(host)) return;
    return refusal(403, `This is not one of the monitor's names. Add it to ${this.#hostsOption}`);
  }

  checkToken(request: Request): Response | undefined {
    if (!this.#tokenDigest) return;
    const [, token = ""] = /^Bearer +(.*)$/i.exec(request.headers.get("authorization") ?? "") ?? [];
    if (timingSafeEqual(digest(token), this.#tokenDigest)) return;
    const remedy = 'Send the monitor\'s token in the header "Authorization: Bearer TOKEN"';
    return refusal(401, remedy, { "www-authenticate": "Bearer" });
  }
}

function digest(secret: string): Uint8Array {
  return createHash("sha256").update(secret).digest();
}
