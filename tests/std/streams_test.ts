import { assertEquals } from "@std/assert";
import { mergeReadableStreams, TextLineStream } from "@std/streams";
import { connect, startRelay } from "../../mod.ts";
import { tempDir } from "../support/processes.ts";

const decode = (bytes) => new TextDecoder().decode(bytes);

async function take(messages, count) {
  const taken = [];
  for await (const message of messages) if (taken.push(message) === count) break;
  return taken;
}

Deno.test("A file goes through TextLineStream into a sink, a message for each line", async () => {
  await using dir = await tempDir();
  const lines = Array.from({ length: 5000 }, (_, i) => `reading ${i}: 21.5 °C`);
  await Deno.writeTextFile(`${dir.path}/app.log`, lines.join("\n"));
  await using relay = await startRelay({ port: 0 });
  await using client = await connect(relay.url);
  const received = take(client.messages("logs.app", { decode }), lines.length);

  const file = await Deno.open(`${dir.path}/app.log`);
  await file.readable.pipeThrough(new TextDecoderStream()).pipeThrough(new TextLineStream())
    .pipeTo(client.sink("logs.app"));

  assertEquals((await received).map(({ data }) => data), lines);
});

Deno.test("Subscriptions become ReadableStreams that mergeReadableStreams joins", async () => {
  await using relay = await startRelay({ port: 0 });
  await using client = await connect(relay.url);
  const subjects = ["sensor.a", "sensor.b"], values = ["1", "2", "3"];
  const merged = mergeReadableStreams(
    ...subjects.map((subject) =>
      ReadableStream.from(client.messages(subject, { decode, max: values.length }))
    ),
  );
  for (const value of values) for (const subject of subjects) client.publish(subject, value);

  const bySubject = Object.groupBy(await Array.fromAsync(merged), ({ subject }) => subject);
  for (const subject of subjects) assertEquals(bySubject[subject].map(({ data }) => data), values);
});
