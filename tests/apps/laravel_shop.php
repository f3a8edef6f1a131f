<?php

// A shop on Laravel's cache as a new project sets it up, with tags under /tagged/.
// It has never heard of keepwarm.
//
//     run.sh laravel_shop.php PORT REDIS_URL PRICES_URL TTL_SECONDS

use Illuminate\Cache\RedisStore;
use Illuminate\Cache\Repository;
use Illuminate\Redis\RedisManager;

require 'Illuminate/Cache/autoload.php';

$driver = extension_loaded('redis') ? 'phpredis' : 'predis';
$connection = ['url' => getenv('REDIS_URL'), 'database' => 1];
$redis = new RedisManager(null, $driver, ['options' => ['prefix' => 'laravel_database_'], 'cache' => $connection]);
$cache = new Repository(new RedisStore($redis, 'laravel_cache', 'cache'));
$products = str_starts_with($_SERVER['REQUEST_URI'], '/tagged/') ? $cache->tags(['products']) : $cache;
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
