//! Faults of Redis, the database and the network that keepwarm gets over without a restart.

use super::assert_refreshing;
use crate::support::*;

const COUNT: u32 = 50;

/// A running service that reaches both of its servers through a proxy.
struct Site {
    service: Service,
    _project: Project,
    to_redis: Proxy,
    to_shop: Proxy,
    redis: Redis,
    shop: Shop,
}

impl Site {
    fn start(redis: Redis) -> Self {
        let shop = Shop::with_items(COUNT);
        let (to_redis, to_shop) = (Proxy::start(redis.port), Proxy::start(shop.database.port));
        let project = shop
            .config(&format!("redis: {{url: 'redis://127.0.0.1:{}'}}", to_redis.port))
            .origin("shop", &format!("url: '{}', timeout: 2s", shop.database.url_at(to_shop.port)))
            .group("item", 1..=COUNT, "ttl: 2s, refresh_ahead: 1s")
            .project();
        let site = Self { service: project.run(), _project: project, to_redis, to_shop, redis, shop };
        site.assert_working();
        site
    }

    #[track_caller]
    fn assert_working(&self) {
        assert_refreshing(&self.shop, &mut self.redis.client(), &keys_of("item", COUNT));
        self.service.wait_for_readyz(200);
        self.service.wait_for_keys("fresh", COUNT as usize);
    }

    /// While Redis takes no writes, loads would be thrown away.
    #[track_caller]
    fn assert_origin_is_spared(&self) {
        let before = self.shop.requests().len();
        throughout(seconds(2.0), || assert!(self.shop.requests().len() <= before + 4));
    }
}

#[test]
fn a_redis_restart_is_reported_and_its_keys_come_back() {
    let mut site = Site::start(Redis::start());
    site.redis.stop();
    site.service.wait_for_readyz(503);
    assert_eq!(site.service.get("/healthz").0, 200);
    site.assert_origin_is_spared();

    site.redis.restart();
    site.assert_working();
}

#[test]
fn a_script_cache_lost_during_a_load_costs_no_load() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = shop.config(&redis.config()).group("item", [1], "confirm_after: 100ms").project();
    let service = project.run();
    service.wait_for_refreshes("written", 2);
    shop.hold();
    redis.call::<()>(&["DEL", "item:1"]);
    shop.wait_for_a_held_load();

    redis.call::<()>(&["SCRIPT", "FLUSH"]);
    shop.hold();
    wait_for_version(&mut redis.client(), &["item:1"], 1);
}

#[test]
fn a_demoted_primary_whose_socket_stays_open_is_left_for_the_new_one() {
    let mut site = Site::start(Redis::start());
    let promoted = Redis::start_with(&["--repl-diskless-sync-delay", "0"]);
    site.to_redis.retarget(promoted.port);
    follow(&site.redis, &promoted);

    let _demoted = std::mem::replace(&mut site.redis, promoted);
    site.assert_working();
}

#[test]
fn sockets_that_go_silent_are_replaced() {
    let site = Site::start(Redis::start());
    site.to_redis.go_silent();
    site.service.wait_for_readyz(503);
    site.to_redis.heal();
    site.assert_working();

    site.to_shop.go_silent();
    site.service.wait_for_keys("stale", COUNT as usize);
    site.to_shop.heal();
    site.assert_working();
}

#[test]
fn connections_cut_during_a_load_are_replaced() {
    let site = Site::start(Redis::start());
    for proxy in [&site.to_redis, &site.to_shop] {
        site.shop.hold();
        site.shop.wait_for_a_held_load();
        proxy.cut();
        site.shop.release();
        site.assert_working();
    }
}

#[test]
fn a_redis_that_is_loading_its_data_is_waited_for() {
    let mut site = Site::start(Redis::start_with(&["--key-load-delay", "60000", "--rdbcompression", "no"]));
    // While it loads, Redis answers its clients once for each 2 MB that it has read.
    for key in keys_of("ballast", 20) {
        site.redis.call::<()>(&["SETRANGE", &key, "2200000", "x"]);
    }
    site.redis.call::<()>(&["SAVE"]);

    site.redis.restart();
    wait_until("Redis to be loading", || site.redis.info("persistence").contains("loading:1"));
    site.service.wait_for_readyz(503);
    site.assert_working();
    assert!(site.redis.info("errorstats").contains("LOADING"));
}

#[test]
fn a_full_redis_is_reported_and_waited_for() {
    let site = Site::start(Redis::start());
    site.redis.call::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    site.service.wait_for_keys("stale", COUNT as usize);
    site.service.wait_for_log("memory");
    site.assert_origin_is_spared();

    site.redis.call::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    site.assert_working();
}

#[test]
fn a_database_restart_during_a_load_is_got_over() {
    let mut site = Site::start(Redis::start());
    site.shop.hold();
    site.shop.wait_for_a_held_load();
    site.shop.database.restart();
    site.shop.release();
    site.assert_working();
}
