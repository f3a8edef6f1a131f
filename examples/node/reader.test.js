// Run by `make test`, which starts a Redis and the service for it.

import assert from "node:assert/strict";
import { env } from "node:process";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { createClient } from "redis";

import { Busy, reader } from "./reader.js";

test("the reader", { timeout: 60_000 }, async (t) => {
  const client = await createClient({ url: env.REDIS_URL }).connect();
  t.after(() => client.destroy());
  const get = reader(client, { key: "p:{id}", hotKeys: "hot", waitMs: 40_000 });

  await t.test("has the service load a missing key", async () => {
    assert.deepEqual(await get("1"), { id: 1, name: "item 1" });
    assert.equal(await get("999999"), null);
  });

  await t.test("returns a stale value, and has it replaced", async () => {
    await client.set("p:2", '{"expire_at":1,"data":"old","later":true}');
    assert.equal(await get("2"), "old");
    while ((await client.get("p:2")).includes("old")) await sleep(10);
    assert.equal((await get("2")).name, "item 2");
  });

  await t.test("is busy on a key that nobody loads", async () => {
    await assert.rejects(reader(client, { key: "other:{id}", hotKeys: "hot", waitMs: 50 })("1"), Busy);
  });

  await t.test("lets no id reach another key", async () => {
    await assert.rejects(get("1:cart"), RangeError);
  });

  await t.test("counts reads", async () => {
    for (let n = 0; n < 500; n++) await get("3");
    assert.ok((await client.zScore("hot", "3")) > 0);
  });
});
