<?php

// A shop on Laravel's cache, with tags. It has never heard of keepwarm.
//
//     run.sh laravel_shop.php PORT REDIS_URL PRICES_URL TTL_SECONDS

use Illuminate\Cache\RedisStore;
use Illuminate\Cache\Repository;
use Illuminate\Redis\RedisManager;

require 'Illuminate/Cache/autoload.php';

$driver = extension_loaded('redis') ? 'phpredis' : 'predis';
$redis = new RedisManager(null, $driver, ['default' => ['url' => getenv('REDIS_URL')]]);
$products = (new Repository(new RedisStore($redis, 'laravel_cache')))->tags(['products']);
$id = basename($_SERVER['REQUEST_URI']);

if ($id === 'flush') {
    echo json_encode($products->flush());
} else {
    $missed = false;
    $product = $products->remember("product:$id", (int) getenv('TTL'), function () use ($id, &$missed) {
        $missed = true;
        return (object) ['price' => (int) fgets(fopen(getenv('PRICES_URL') . "/$id", 'r'))];
    });
    echo json_encode(['price' => $product->price, 'missed' => $missed]);
}
