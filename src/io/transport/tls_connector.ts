// The client's side of TLS. Chains are judged by Deno's own client alone: node:tls accepts a forged
// one that holds an X.509 v1 or a malformed certificate.
import type { X509Certificate } from "node:crypto";
import { describe } from "../../core/message/errors.ts";
import { closeOnFailure, DialFailure, NotPinned, TlsStall } from "./dial_failure.ts";
import type { TlsFiles, TlsMaterial } from "./pem.ts";
import type { ServerAddress } from "./server_address.ts";
import { closeQuietly, type Socket, withMethods, writeAll } from "./socket.ts";
import { dialTcp, isIp } from "./tcp.ts";

const LOOPBACK = "127.0.0.1";
const SPLICE_BYTES = 64 << 10;
/** The only way to have `Deno.connectTls` expect another name than the one that it dials. */
const SERVER_NAME = Symbol.for("unstableServerName");

type Handshaking = Socket & { handshake(): Promise<unknown> };

/** Serves one attempt, so that renewed files need no restart. */
export class TlsClient {
  readonly #address: ServerAddress;
  readonly #material: TlsMaterial;
  #pins: readonly X509Certificate[];

  static async load(address: ServerAddress, files: TlsFiles): Promise<TlsClient> {
    if ((files.caFile ?? files.certFile) === undefined) return new TlsClient(address, {}, []);
    const material = await (await import("./pem.ts")).loadTlsFiles(files, "client");
    const { pinsAmong } = await import("./tls_pinning.ts");
    return new TlsClient(address, material, pinsAmong(material.authorities, address.serverName));
  }

  constructor(address: ServerAddress, material: TlsMaterial, pins: readonly X509Certificate[]) {
    this.#address = address;
    this.#material = material;
    this.#pins = pins;
  }

  /** Runs `attempt`, and once more with the usual checks if the server's certificate is no pin. */
  retryUnpinned<T>(attempt: () => Promise<T>): Promise<T> {
    return attempt().catch((error) => {
      if (!(error instanceof NotPinned)) throw error;
      this.#pins = [];
      return attempt();
    });
  }

  /** Secures `tcp`, or without one a new connection. */
  async open(signal: AbortSignal, tcp?: Deno.TcpConn): Promise<Socket> {
    const { hostname, port, serverName } = this.#address;
    const explain = (error: unknown): never => {
      throw explainFailure(error, serverName);
    };
    let tls: Handshaking;
    if (!tcp && this.#material.identity && this.#pins.length === 0) {
      tls = await unlessAborted(this.#connectTls(hostname, port), signal);
    } else {
      const below = tcp ?? await dialTcp(hostname, port, signal);
      tls = await closeOnFailure(below, signal, () => this.#upgrade(below));
    }
    await closeOnFailure(tls, signal, () => tls.handshake()).catch((error) => {
      if (signal.aborted) throw new TlsStall();
      explain(error);
    });
    // In TLS 1.3, the refusal of a client's certificate comes only with the first read.
    return withMethods(tls, { read: (buffer) => tls.read(buffer).catch(explain) });
  }

  async #upgrade(tcp: Deno.TcpConn): Promise<Handshaking> {
    const { serverName } = this.#address, { identity, authorities } = this.#material;
    if (this.#pins.length > 0) {
      const { startPinnedTls } = await import("./tls_pinning.ts");
      return await startPinnedTls(tcp, serverName, this.#pins, identity);
    }
    if (identity) return await this.#splice(tcp);
    // Closing cannot end a stalled handshake. This lets the system end one whose peer is gone.
    tcp.setKeepAlive(true);
    return await Deno.startTls(tcp, { hostname: serverName, caCerts: authorities?.map(String) });
  }

  /**
   * Only `Deno.connectTls` shows a certificate, and it dials by itself. So it dials a port of our
   * own, from which its encrypted bytes are copied to `tcp` and back.
   */
  async #splice(tcp: Deno.TcpConn): Promise<Handshaking> {
    using listener = Deno.listen({ hostname: LOOPBACK, port: 0 });
    const tls = await this.#connectTls(LOOPBACK, listener.addr.port);
    using undo = new DisposableStack();
    undo.adopt(tls, closeQuietly);
    const near = undo.adopt(await listener.accept(), closeQuietly);
    if (near.remoteAddr.port !== tls.localAddr.port) throw new Error("A stranger took our port");
    near.setNoDelay(true);
    undo.adopt(tcp, closeQuietly);
    const sockets = undo.move();
    copy(near, tcp);
    copy(tcp, near);
    return {
      ...withMethods(tls, { close: () => sockets.dispose() }),
      handshake: () => tls.handshake(),
    };
  }

  #connectTls(hostname: string, port: number): Promise<Deno.TlsConn> {
    const { identity, authorities } = this.#material, caCerts = authorities?.map(String);
    const name = { [SERVER_NAME]: this.#address.serverName };
    return Deno.connectTls({ hostname, port, caCerts, ...identity, ...name });
  }
}

/** A failure is passed on as the end of input, which TLS reports. */
async function copy(from: Socket, to: Socket): Promise<void> {
  const buffer = new Uint8Array(SPLICE_BYTES);
  try {
    for (let count; (count = await from.read(buffer)) !== null;) {
      await writeAll(to, buffer.subarray(0, count));
    }
  } catch { /* See above. */ }
  await to.closeWrite().catch(() => {});
}

function explainFailure(error: unknown, serverName: string): unknown {
  // The time in rustls's words would make a new cause of each attempt, and fill the log.
  const why = describe(error).replace(/: verification time.*/, "");
  const failure = (remedy: string): Error =>
    new DialFailure(`TLS failed (${why}). ${remedy}`, { cause: error });
  if (/fatal alert: .*(Certificate|UnknownCA)/.test(why)) {
    return failure("Set tls.certFile and tls.keyFile to a certificate that the server trusts");
  }
  if (!why.includes("invalid peer certificate")) {
    const isTls = error instanceof Deno.errors.InvalidData || why.includes("fatal alert");
    return isTls ? failure("Check the port, and the TLS settings on both sides") : error;
  }
  const name = `${isIp(serverName) ? "IP" : "DNS"}:${serverName}`;
  return failure(
    `The server's certificate must be in date, with the subjectAltName ${name} and no RSA key ` +
      "under 2048 bits. tls.caFile must hold it, or its authority if it is marked CA:FALSE. " +
      "To make a self-signed one: `openssl req -x509 -newkey rsa:2048 -nodes -days 825 " +
      `-subj /CN=nats -addext subjectAltName=${name} -addext basicConstraints=CA:FALSE ` +
      "-keyout server.key -out server.pem`",
  );
}

/** `Deno.connectTls` takes no signal, so a connection that comes too late is closed instead. */
function unlessAborted<T extends Socket>(opening: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    signal.addEventListener("abort", () => reject(signal.reason));
    opening.then((socket) => {
      if (!signal.aborted) return resolve(socket);
      closeQuietly(socket);
      reject(signal.reason);
    }, reject);
  });
}
