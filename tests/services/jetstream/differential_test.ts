import { assert } from "../../support/assert.ts";
import { natsTest } from "../../support/nats_server.ts";
import { times } from "../../support/test_relay.ts";
import { compareWithNatsServer } from "./differential.ts";

natsTest("Random calls of the stock client get the same answers as from nats-server", async () => {
  const { answers, errors } = await compareWithNatsServer(times(30, (seed) => seed), 150);
  assert(answers > 3000 && errors > 300, `only ${answers} answers and ${errors} errors`);
});
