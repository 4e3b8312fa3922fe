import * as v from "valibot";
import { fromWire, toWire, utf8Decoder } from "../../../src/core/message/text.ts";
import { INTERNAL } from "../../../src/core/registry/origin.ts";
import { rollupsSchema } from "../../../src/relay/options/rollups.ts";
import { RollupEngine } from "../../../src/services/rollup/engine.ts";
import { newBroker, request, tapOf } from "../../support/broker.ts";

export const SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE;
/** A midnight, so that every window used here starts at it. */
export const T0 = Date.UTC(2026, 0, 1);

export const iso = (time) => new Date(time).toISOString();
export const finish = (job) => [...job].length;
export const toRules = (options) => v.parse(rollupsSchema, options);

/** A broker, with a clock that the test moves and a record of what is published and logged. */
export function surroundings(start = T0) {
  let wall = start, elapsed = 5;
  const summaries = [], logged = [];
  const log = (message, fields) => logged.push({ message, ...fields });
  const deliver = (message) => {
    const body = JSON.parse(utf8Decoder.decode(message.payload()));
    summaries.push({ subject: fromWire(message.subject()), ...body });
  };
  const logger = { info: log, warn: log, error: log }, broker = newBroker(logger);
  broker.registry.tap(tapOf(["rollup.>"], deliver));
  return {
    broker,
    summaries,
    logged,
    logger,
    clock: { wall: () => wall, elapsed: () => elapsed },
    /** Time passes. */
    pass(ms) {
      wall += ms;
      elapsed += ms;
    },
    /** Someone sets the system clock. */
    jump: (ms) => wall += ms,
    publish(subject, body, origin = INTERNAL) {
      const isRaw = typeof body === "string" || body instanceof Uint8Array;
      return request(broker, toWire(subject), isRaw ? body : JSON.stringify(body), origin);
    },
  };
}

/** An engine with no timer: `wait` lets time pass and then sweeps. */
export function engineWith(options, start = T0) {
  const site = surroundings(start), rules = toRules(options);
  function send(summary) {
    const message = summary.format.compose(summary);
    request(site.broker, message.subject(), message.payload());
  }
  const engine = new RollupEngine(rules, { send }, site.logger, site.clock);
  site.broker.registry.tap(engine);
  return {
    ...site,
    engine,
    stats: () => engine.stats(),
    wait(ms) {
      site.pass(ms);
      finish(engine.sweep());
    },
  };
}
