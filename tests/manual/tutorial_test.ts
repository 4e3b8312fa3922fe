import { assertMatch } from "../support/assert.ts";
import { runGuide } from "../support/guide.ts";

Deno.test("The tutorial works as it is written", async () => {
  const printed = await runGuide("tutorial.md", [4222, 1883, 8090, 8222]);
  const steps = [
    /door\.front.* open\n.*door\.back.* closed\n/,
    /\{"log":"readings","offset":3,"duplicate":false\}\n/,
    /1 .*sensor\.hall.* 21\.5\n2 .*sensor\.store.* 4\.0\n3 .*sensor\.hall.* 21\.7\n/,
    /3 .*sensor\.hall.* 21\.7\n2 .*sensor\.store.* 4\.0\n/,
    /.*: Healthy\n/,
  ];
  assertMatch(printed, new RegExp(steps.map(({ source }) => source).join("")));
});
