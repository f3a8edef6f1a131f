//! Real frameworks, unchanged. Each runs twice: once for the readers, and once on the capture port.

use redis::TypedCommands as _;

use crate::support::*;

/// The TTL that the apps give, in seconds.
const LIFETIME: i64 = 3;

/// Runs keepwarm on the config under `heading` in the guide, with each of `edits` made to it.
fn keep_warm(pair: &Pair, heading: &str, edits: &[(&str, &str)]) -> Service {
    configure(pair, heading, edits);
    let service = pair.project.run();
    service.wait_for_keys("fresh", 2);
    service
}

fn configure(pair: &Pair, heading: &str, edits: &[(&str, &str)]) {
    let ports = [(":6379", pair.redis.port), (":6380", pair.capture), (":8000", pair.extra.port)];
    let config =
        regex::Regex::new(r"\$\{REDIS_URL:-(.*)\}").unwrap().replace(documented_config(heading), "$1").into_owned();
    let config = ports.iter().fold(config, |config, (usual, port)| config.replace(usual, &format!(":{port}")));
    pair.project.configure(&edits.iter().fold(config, |config, (old, new)| config.replace(old, new)));
}

/// Reads for ten lifetimes, in each of which the price changes. A stalled machine excuses being late.
fn never_misses_and_follows(pair: &Pair, folder: &str, set_price: impl Fn(i64)) {
    start_heartbeat();
    let is_starved = || stalled_between(now_ms() - 1000 * LIFETIME, now_ms()) > 300;
    for price in 101..=110 {
        set_price(price);
        let read = || [1, 2].map(|id| pair.main.get(&format!("/{folder}/{id}")));
        let end = now_ms() + 1000 * LIFETIME;
        while now_ms() < end {
            assert!(read().iter().all(|page| page["missed"] == false) || is_starved(), "a miss at price {price}");
            std::thread::sleep(seconds(0.05));
        }
        assert!(read().iter().all(|page| page["price"] == price) || is_starved(), "not at {price}: {:?}", read());
    }
}

#[test]
fn django_never_misses_a_model_instance() {
    let (pair, database) = Pair::django(2, LIFETIME);
    let service = keep_warm(&pair, "Django", &[]);
    never_misses_and_follows(&pair, "products", |price| {
        database.execute(&format!("UPDATE products SET price = {price}"))
    });
    let pickle: Vec<u8> = pair.redis.call(&["GET", ":1:product:1"]);
    assert_says(&String::from_utf8_lossy(&pickle), "model_unpickle");

    database.execute("DELETE FROM products WHERE id = 2");
    service.wait_for_keys("not_found", 1);
    assert_eq!(http_get(pair.main.port, "/products/2").0, 404);

    // The same app does miss once keepwarm is gone.
    drop(service);
    wait_until("a miss", || pair.main.get("/products/1")["missed"] == true);
}

#[test]
fn a_page_that_is_built_from_a_live_counter_shows_the_real_count() {
    let (pair, _database) = Pair::django(2, LIFETIME);
    pair.redis.call::<()>(&["SET", ":1:stock:1", "50"]);
    let _service = keep_warm(&pair, "Django", &[(":product:", ":stock-page:"), ("/products/", "/stock/")]);
    let cached = || String::from_utf8_lossy(&pair.redis.call::<Vec<u8>>(&["GET", ":1:stock-page:1"])).into_owned();
    assert_says(&cached(), "50 left");
    pair.redis.call::<()>(&["DECRBY", ":1:stock:1", "8"]);
    wait_until("the new count", || cached().contains("42 left"));
    assert_eq!(pair.main.get("/stock/1")["page"], "42 left");
}

#[test]
fn cache_manager_on_keyv_never_misses() {
    let (api, set_price) = prices();
    let pair = Pair::start("keyv_shop.js", &api.url(), LIFETIME);
    let _service = keep_warm(&pair, "NestJS", &[("key: \"/products/", "key: \"keyv::keyv:product:")]);
    never_misses_and_follows(&pair, "products", set_price);
}

#[test]
fn nestjs_never_misses_a_cached_reply() {
    let (api, set_price) = prices();
    let pair = Pair::start("nest_shop.js", &api.url(), LIFETIME);
    let _service = keep_warm(&pair, "NestJS", &[]);
    never_misses_and_follows(&pair, "products", set_price);
}

#[test]
fn a_hash_as_dotnet_keeps_it_never_misses() {
    let (api, set_price) = prices();
    let pair = Pair::start("hash_shop.py", &api.url(), LIFETIME);
    let _service = keep_warm(&pair, "Django", &[(":1:", "Shop:")]);
    never_misses_and_follows(&pair, "products", set_price);
    assert_eq!(pair.redis.call::<usize>(&["HLEN", "Shop:product:1"]), 3);
}

#[test]
fn laravel_never_misses() {
    let (api, set_price) = prices();
    let pair = Pair::start("laravel_shop.php", &api.url(), LIFETIME);
    let _service = keep_warm(&pair, "Laravel", &[]);
    never_misses_and_follows(&pair, "products", set_price);
}

#[test]
fn laravel_never_misses_a_tagged_key_and_a_tag_flush_still_works() {
    let (api, set_price) = prices();
    let pair = Pair::start("laravel_shop.php", &api.url(), LIFETIME);
    // As a user would, this takes the key's name from the message.
    let tagged = ("/products/", "/tagged/");
    configure(&pair, "Laravel", &[tagged]);
    let said = pair.project.keepwarm(&["check", "--connect"]).expect(1).text();
    let name = regex::Regex::new("laravel_cache:[0-9a-f]{40}:product:").unwrap().find(&said).expect(&said).as_str();
    let service = keep_warm(&pair, "Laravel", &[tagged, ("laravel_cache:product:", name)]);
    never_misses_and_follows(&pair, "tagged", &set_price);

    // Only the extra instance has written the key since, so it is what has put the key under its tag.
    let mut cache = pair.redis.connect();
    redis::cmd("SELECT").arg(1).exec(&mut cache).unwrap();
    let tag = cache.keys("*standard_ref").unwrap().remove(0);
    cache.del(&tag).unwrap();
    wait_until("the keys to be tagged again", || cache.scard(&tag).unwrap() == 2);
    assert!(cache.sismember(&tag, format!("{name}1")).unwrap());
    set_price(200);
    pair.main.get("/tagged/flush");
    assert_eq!(pair.main.get("/tagged/1"), serde_json::json!({"price": 200, "missed": true}));

    // In Laravel 8 a flush also renames the tag's keys.
    service.wait_for_log("the app never read the key");
}
