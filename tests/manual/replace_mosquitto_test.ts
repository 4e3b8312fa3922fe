import { assertMatch } from "../support/assert.ts";
import { runGuide } from "../support/guide.ts";
import { mosquittoTest } from "../protocols/mqtt/mosquitto.ts";

mosquittoTest("The guide to replacing Mosquitto works as it is written", async () => {
  assertMatch(
    await runGuide("guides/replace-mosquitto.md", [4222, 1883]),
    /^cmnd\/plug-1\/power off\ntele\/Küche Licht\/power 41\n.*tele\.Küche\/20Licht\.power.*41\n$/,
  );
});
