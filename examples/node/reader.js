// Reads keepwarm's envelopes, and leaves all loading to the service.

import { performance } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";

const SAMPLE = 16;
const TRIM = /** @type {const} */ ({ strategy: "MAXLEN", strategyModifier: "~", threshold: 100_000 });

/** The key is missing, and the service did not load it in time. */
export class Busy extends Error {}

/**
 * Makes the function that reads the keys of one group. It gives an id's data, or null if there is no such id.
 *
 * `JSON.parse` rounds integers above 2^53, so have the group's query select such columns as text.
 *
 * @param {import("redis").RedisClientType} client
 * @param {{key: string, hotKeys: string, waitMs?: number}} group `key` is a template, such as "product:detail:{id}"
 * @returns {(id: string) => Promise<unknown>}
 */
export function reader(client, { key: template, hotKeys, waitMs = 3000 }) {
  /** @type {(key: string) => Promise<{expire_at: number, data: unknown} | null>} */
  const read = async (key) => JSON.parse((await client.get(key)) ?? "null");

  return async (id) => {
    if (!/^[^:{}]+$/.test(id)) throw new RangeError("the id could name another group's key");
    const key = template.split("{id}").join(id);
    let envelope = await read(key);
    if (!envelope || envelope.expire_at <= Date.now()) {
      await client.xAdd("keepwarm:requests", "*", { key }, { TRIM });
    }

    const deadline = performance.now() + waitMs;
    while (!envelope) {
      if (performance.now() >= deadline) throw new Busy(key);
      await sleep(20);
      envelope = await read(key);
    }

    if (envelope.data !== null && Math.random() * SAMPLE < 1) await client.zIncrBy(hotKeys, SAMPLE, id);
    return envelope.data;
  };
}
