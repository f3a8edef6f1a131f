//! Hosted services and proxies. All but twemproxy are stand-ins.

use std::process::Command;

use super::assert_refreshing;
use crate::support::*;

#[test]
fn a_sharded_service_behind_one_address_needs_no_setting() {
    let shop = Shop::with_items(4200);
    for vendor in Vendor::SHARDED.into_iter().chain([Vendor::Upstash, Vendor::NoClock]) {
        let redis = Redis::start();
        let stand_in = StandIn::start(vendor, redis.port);
        let quick = "ttl: 3s, max_stale: 1h, lock: {key: 'lock:{id}', kind: string}";
        let extend = "mode: extend, max_stale: forever, origin: null, query: null, format: null";
        let project = shop
            .config(&stand_in.config())
            .group("item", 1..=20, &format!("{quick}, bloom: {{query: 'SELECT id FROM items'}}"))
            .group("braces", 1..=20, "key: '{a}:{id}:{{id}}', ttl: 3s, format: plain")
            .group("hash", 1..=20, "type: hash, format: plain, ttl: 3s")
            .group(
                "tagged",
                1..=4200,
                "key: '{tagged}:{id}', batch_size: 5000, query: 'SELECT * FROM items WHERE id IN ({ids})'",
            )
            .group("kept", 1..=2, extend)
            .project();
        (1..=2).for_each(|id| redis.call(&["SET", &format!("kept:{id}"), "text", "EX", "60"]));
        project.keepwarm(&["check", "--connect"]).expect(0);
        let service = project.run();
        let keys = [keys_of("item", 20), (1..=20).map(|id| format!("{{a}}:{id}:{{{id}}}")).collect()].concat();
        shop.set_version(1);
        assert_refreshing(&shop, &mut redis.client(), &keys);
        service.wait_for_keys("fresh", 4262);
        wait_until("the Bloom filter", || service.metric("keepwarm_bloom_built_timestamp_seconds", &[]) > 0.0);
        assert!(redis.call::<i64>(&["TTL", "kept:2"]) > 60, "{vendor:?}");
        assert_eq!(service.metric("keepwarm_redis_errors_total", &[]), 0.0, "{vendor:?}");

        project.keepwarm(&["pause"]).expect(0);
        assert_says(&project.keepwarm(&["warm", "item"]).expect(1).text(), "paused");
    }
}

#[track_caller]
fn assert_refused(redis: &str, cause: &str) {
    let shop = Shop::with_items(3);
    let project = shop.config(redis).group("item", 1..=3, "").project();
    for command in [&["check", "--connect"][..], &["warm"]] {
        let said = project.keepwarm(command).expect(1).stderr;
        assert!(said.contains(cause) && said.lines().count() == 1, "{said}");
    }
    let service = project.run();
    service.wait_for_log(cause);
    throughout(seconds(1.0), || assert_eq!(service.get("/readyz").0, 503));
    assert_says(&service.get("/readyz").1, cause);
    assert_eq!(shop.requests().len(), 0);
}

#[test]
fn a_redis_before_6_2_is_refused() {
    let redis = Redis::start();
    assert_refused(&StandIn::start(Vendor::Before62, redis.port).config(), "needs Redis 6.2 or later");
}

#[test]
fn a_proxy_that_sends_a_script_to_the_wrong_shard_is_refused() {
    let redis = Redis::start();
    assert_refused(&StandIn::start(Vendor::Envoy, redis.port).config(), "wrong shard");
}

#[test]
fn a_node_of_a_cluster_under_url_is_refused() {
    assert_refused(&Cluster::start().nodes[0].config(), "give it under `cluster`");
}

#[test]
fn twemproxy_is_refused() {
    let (redis, port) = (Redis::start(), free_port());
    let config = redis.dir.path().join("nutcracker.yml");
    std::fs::write(
        &config,
        format!("cache:\n  listen: 127.0.0.1:{port}\n  redis: true\n  servers:\n  - 127.0.0.1:{}:1\n", redis.port),
    )
    .unwrap();
    let mut command = Command::new("nutcracker");
    command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
    command.arg("-c").arg(config).args(["-a", "127.0.0.1", "-s", &free_port().to_string()]);
    let _proxy = Process::spawn(&mut command, &redis.dir.path().join("nutcracker.log"));
    wait_until("twemproxy to listen", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    assert_refused(&format!("redis: {{url: 'redis://127.0.0.1:{port}'}}"), "twemproxy");
}

#[test]
fn a_missing_right_is_named_and_the_service_starts_once_it_is_granted() {
    let redis = Redis::start();
    let login = format!("redis: {{url: '{}', username: keepwarm, password: secret}}", redis.url());
    let grant = |rules: &[&str]| {
        redis.call::<()>(&[&["ACL", "SETUSER", "keepwarm", "reset", "on", ">secret", "+@all"], rules].concat())
    };
    grant(&["~item:*"]);
    assert_refused(&login, "ACL SETUSER: ~keepwarm:*");
    grant(&["~*", "-setrange", "-hset"]);
    assert_refused(&login, "ACL SETUSER: +hset +setrange");

    let shop = Shop::with_items(1);
    let project = shop.config(&login).group("item", [1], "").project();
    let service = project.run();
    service.wait_for_log("+setrange");
    grant(&["~*"]);
    service.wait_for_keys("fresh", 1);
    assert_eq!(redis.call::<Vec<String>>(&["KEYS", "*keepwarm:check*"]), [""; 0]);
}

/// Waits for ten seconds in which the replica sends at most this many commands a second.
fn assert_falls_quiet(redis: &Redis, most: f64) {
    wait_until(&format!("at most {most} commands a second"), || {
        let (before, start) = (redis.stat("total_commands_processed"), now_ms());
        std::thread::sleep(seconds(10.0));
        let rate = (redis.stat("total_commands_processed") - before) * 1000.0 / (now_ms() - start) as f64;
        println!("{rate:.1} commands a second");
        rate <= most
    });
}

#[test]
fn an_idle_replica_is_quiet_with_or_without_tracking() {
    let (shop, servers) = (Shop::with_items(50), [Redis::start(), Redis::start(), Redis::start()]);
    let stand_ins =
        [StandIn::start(Vendor::Upstash, servers[1].port), StandIn::start(Vendor::Serverless, servers[2].port)];
    let projects = [servers[0].config(), stand_ins[0].config(), stand_ins[1].config()]
        .map(|redis| shop.config(&redis).group("item", 1..=50, "confirm_after: 50ms").project());
    let services = projects.each_ref().map(Project::run);
    services.iter().for_each(|service| service.wait_for_refreshes("written", 100));
    std::thread::scope(|scope| servers.iter().for_each(|redis| _ = scope.spawn(|| assert_falls_quiet(redis, 20.0))));
}

#[test]
fn an_idle_replica_with_five_thousand_groups_is_quiet() {
    let redis = Redis::start();
    let mut fill = redis::pipe();
    (0..5000).for_each(|n| _ = fill.cmd("SET").arg((format!("g{n}:1"), "text", "EX", 3600)));
    fill.exec(&mut redis.connect()).unwrap();
    let group = |n| format!("  g{n}: {{key: 'g{n}:{{id}}', mode: extend, ttl: 1h, max_stale: forever, ids: [1]}}\n");
    let project = Project::new(&format!("{}\ngroups:\n{}", redis.config(), (0..5000).map(group).collect::<String>()));
    let _service = project.run();
    wait_until("every key to be inspected", || redis.calls("mget") >= 5000);
    assert_falls_quiet(&redis, 200.0);
}
