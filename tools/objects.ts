// Copies a file to or from an object store with the stock client, for docs/guides/upgrade.md.
import { Objm } from "@nats-io/obj";
import { connect } from "@nats-io/transport-node";

/** A chunk holds up the link while it crosses, so they are a quarter of the usual size. */
const CHUNK_BYTES = 32 * 1024;

const [verb, url, bucket, name, file] = Deno.args;
if (!["put", "get"].includes(verb) || !file) {
  console.error("usage: objects.js put|get SERVER BUCKET NAME FILE");
  Deno.exit(2);
}

const connection = await connect({
  servers: url,
  user: Deno.env.get("NATS_USER"),
  pass: Deno.env.get("NATS_PASSWORD"),
});
const stores = new Objm(connection);
if (verb === "put") {
  const store = await stores.create(bucket);
  const options = { max_chunk_size: CHUNK_BYTES };
  await store.putBlob({ name, options }, await Deno.readFile(file));
} else {
  // The client checks the object's SHA-256, so no file is written from a part of it.
  const bytes = await (await stores.open(bucket)).getBlob(name);
  if (!bytes) throw new Error(`${bucket} has no ${name} yet. Wait for the mirror, and try again`);
  await Deno.writeFile(file, bytes);
}
await connection.close();
