// A shop on cache-manager and keyv, as NestJS sets them up. It has never heard of keepwarm.
//
//     keyv_shop.js PORT REDIS_URL PRICES_URL TTL_SECONDS

import { createServer } from "node:http";
import KeyvRedis from "@keyv/redis";
import { createCache } from "cache-manager";
import { Keyv } from "keyv";

const [port, redisUrl, prices, ttl] = process.argv.slice(2);
const cache = createCache({ stores: [new Keyv({ store: new KeyvRedis(redisUrl) })], ttl: ttl * 1000 });

createServer(async (request, response) => {
  const id = request.url.split("/").pop();
  let product = await cache.get(`product:${id}`);
  const missed = !product;
  if (missed) {
    product = { price: await (await fetch(`${prices}/${id}`)).json() };
  }
  response.end(JSON.stringify({ ...product, missed }));
  // Like NestJS's interceptor, it does not wait for the cache before it replies.
  if (missed) {
    await cache.set(`product:${id}`, product);
  }
}).listen(port, "127.0.0.1");
