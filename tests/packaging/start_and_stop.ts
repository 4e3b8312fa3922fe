import { connect, startRelay } from "../../mod.ts";

/** Passes a request each way through each of `times` relays, and counts the right answers. */
export async function startAndStop(times, onStart = (_relay) => {}) {
  let answers = 0;
  for (let i = 0; i < times; i++) {
    await using relay = await startRelay({ port: 0 });
    onStart(relay);
    await using remote = await connect(relay.url);
    await using local = await relay.connect();
    for (const [asker, responder, subject] of [[local, remote, "a"], [remote, local, "b"]]) {
      responder.subscribe(subject, (message) => message.respond(message.data));
      await responder.flush();
      if ((await asker.request(subject, `${i}`)).text() === `${i}`) answers++;
    }
  }
  return answers;
}

if (import.meta.main) {
  const relays = [];
  const answers = await startAndStop(200, (relay) => relays.push(new WeakRef(relay)));
  // One more, because V8 may hold on to whatever the last call used.
  await startAndStop(1);
  await new Promise((resolve) => setTimeout(resolve));
  gc();
  console.log(JSON.stringify({ answers, retained: relays.filter((ref) => ref.deref()).length }));
}
