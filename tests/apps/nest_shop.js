// A NestJS shop that caches its replies with CacheInterceptor. It has never heard of keepwarm.
//
//     nest_shop.js PORT REDIS_URL PRICES_URL TTL_SECONDS
//
// Node has no decorators, so they are applied as the functions that they are.

import KeyvRedis from "@keyv/redis";
import { CacheInterceptor, CacheModule } from "@nestjs/cache-manager";
import { Controller, Get, Module, Param, UseInterceptors } from "@nestjs/common";
import { NestFactory } from "@nestjs/core";
import { map } from "rxjs";

const [port, redisUrl, prices, ttl] = process.argv.slice(2);

class Products {
  async find(id) {
    return { price: await (await fetch(`${prices}/${id}`)).json() };
  }
}

const tellMisses = {
  intercept(context, next) {
    const missed = () => context.switchToHttp().getResponse().getHeader("X-Cache") !== "HIT";
    return next.handle().pipe(map((product) => ({ ...product, missed: missed() })));
  },
};

Param("id")(Products.prototype, "find", 0);
Get(":id")(Products.prototype, "find", Object.getOwnPropertyDescriptor(Products.prototype, "find"));
UseInterceptors(tellMisses, CacheInterceptor)(Products);
Controller("products")(Products);

class Shop {}
const cache = CacheModule.register({ stores: [new KeyvRedis(redisUrl)], ttl: ttl * 1000 });
Module({ imports: [cache], controllers: [Products] })(Shop);

await (await NestFactory.create(Shop)).listen(port, "127.0.0.1");
