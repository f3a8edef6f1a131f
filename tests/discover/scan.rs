//! `keepwarm scan` and `keepwarm init --from-redis`.

use serde_json::Value;

use super::app::App;
use crate::support::*;

const PICKLE: &str = "\u{80}\u{5}hush-pickle.";

/// A shop's caches, and what else it keeps in Redis.
fn fill(client: &mut Client) {
    let mut random = fastrand::Rng::with_seed(1);
    for id in 1..=200 {
        let token: String = "hush".chars().chain((0..28).map(|_| random.alphanumeric())).collect();
        for command in [
            format!("SET item:{id} {{\"id\":{id},\"name\":\"hush-value\"}} EX 1800"),
            format!("SET price:{}:{} [{id}] EX 60", id / 10, id % 10),
            format!("SET page:{id} <p>hush-page</p> EX 300"),
            format!("SET session:{token} {{\"user\":\"hush-user\"}} EX 3600"),
            format!("SET cart_{id}_lock hush-owner EX 600"),
            format!("SET views:{id} {id} EX 600"),
            format!("HSET customer:{id} name hush-name"),
        ] {
            client.call::<()>(&command.split(' ').collect::<Vec<_>>());
        }
    }
}

fn shop() -> Redis {
    let redis = Redis::start();
    fill(&mut redis.client());
    let pickle: Vec<u8> = PICKLE.chars().map(|c| c as u8).collect();
    let set = |id| redis::cmd("SET").arg((format!(":1:product:{id}"), &pickle, "EX", 300)).exec(&mut redis.connect());
    (1..=20).for_each(|id| set(id).unwrap());
    redis
}

fn scan(url: &str) -> Value {
    serde_json::from_str(&Project::new("").keepwarm(&["scan", "--json", "--redis", url]).expect(0).stdout).unwrap()
}

fn template<'a>(survey: &'a Value, key: &str) -> &'a Value {
    let found = survey["templates"].as_array().unwrap().iter().find(|template| template["key"] == key);
    found.unwrap_or_else(|| panic!("no {key} in {survey:#}"))
}

fn no_config() -> Project {
    let project = Project::new("");
    std::fs::remove_file(project.path("hotkeys.yaml")).unwrap();
    project
}

#[test]
fn each_template_is_measured_with_no_write_and_no_value_or_token_is_shown() {
    let redis = shop();
    redis.call::<()>(&[
        "ACL",
        "SETUSER",
        "viewer",
        "on",
        ">pw",
        "~*",
        "+@read",
        "+@connection",
        "+time",
        "-@dangerous",
    ]);
    let (writes, url) = (redis.stat("rdb_changes_since_last_save"), redis.url().replace("//", "//viewer:pw@"));
    let survey = scan(&url);
    for (key, keys, kind, encoding, purpose) in [
        ("item:{id}", 200, "string", "json", "cache"),
        ("price:{id1}:{id2}", 200, "string", "json", "cache"),
        ("page:{id}", 200, "string", "text", "cache"),
        (":1:product:{id}", 20, "string", "pickle", "cache"),
        ("session:{id}", 200, "string", "json", "session"),
        ("cart_{id}_lock", 200, "string", "text", "lock"),
        ("views:{id}", 200, "string", "integer", "counter"),
        ("customer:{id}", 200, "hash", "hash", "data"),
    ] {
        let found = ["keys", "type", "encoding", "purpose"].map(|field| template(&survey, key)[field].clone());
        assert_eq!(found, [keys.into(), Value::from(kind), encoding.into(), purpose.into()], "{key}");
    }
    let items = template(&survey, "item:{id}");
    assert!((1700..=1800).contains(&items["ttl_seconds"].as_i64().unwrap()) && items["bytes"].as_i64() > Some(30));

    let table = no_config().keepwarm(&["scan", "--redis", &url]).expect(0).text();
    assert_says(&table, "sessions or tokens");
    assert!(!format!("{survey}{table}").contains("hush"), "{survey:#}{table}");
    assert_eq!(redis.stat("rdb_changes_since_last_save"), writes);
}

#[test]
fn the_hottest_keys_are_those_that_are_being_read_under_either_policy() {
    for policy in ["allkeys-lru", "allkeys-lfu"] {
        let redis = Redis::start_with(&["--maxmemory-policy", policy]);
        fill(&mut redis.client());
        let (app, hot) = (App::start(redis.client(), None), [111, 122, 133, 144, 155]);
        app.read(hot);
        wait_until("the scan to name the hot keys", || {
            let mut named: Vec<String> =
                serde_json::from_value(template(&scan(&redis.url()), "item:{id}")["hottest"].clone()).unwrap();
            named.sort();
            named == hot.map(|id| format!("item:{id}"))
        });
    }
}

#[test]
fn one_node_of_a_cluster_stands_for_all() {
    let (cluster, project) = (Cluster::start(), no_config());
    fill(&mut cluster.client());
    let url = cluster.nodes[0].url();
    assert_eq!(template(&scan(&url), "item:{id}")["keys"], 200);
    project.keepwarm(&["init", "--from-redis", &url]).expect(0);
    assert_says(&std::fs::read_to_string(project.path("hotkeys.yaml")).unwrap(), "cluster: [");
}

#[test]
fn the_draft_has_a_group_for_each_cache_and_no_password() {
    let (redis, project) = (shop(), no_config());
    redis.call::<()>(&["SET", "odd\"${name}#:7", "{\"a\":1}", "EX", "60"]);
    redis.call::<()>(&["SET", "homepage", "{\"a\":1}", "EX", "60"]);
    redis.call::<()>(&["CONFIG", "SET", "requirepass", "hush-password"]);
    let init = ["init", "--from-redis", &redis.url().replace("//", "//:hush-password@")];
    let said = project.keepwarm(&init).expect(0).text();
    let text = std::fs::read_to_string(project.path("hotkeys.yaml")).unwrap();
    assert!(!format!("{said}{text}").contains("hush"), "{said}{text}");

    let config: Value = serde_yaml::from_str(&text).unwrap();
    let groups = config["groups"].as_object().unwrap();
    let mut formats: Vec<_> =
        groups.iter().map(|(name, it)| format!("{name} {}", it["format"].as_str().unwrap())).collect();
    formats.sort();
    assert_eq!(formats, ["homepage plain", "item plain", "odd_name plain", "page app", "price plain", "product app"]);
    assert_eq!((&groups["item"]["ttl"], &groups["item"]["lists"][0]["discover"]["top"]), (&"30m".into(), &1000.into()));
    let check = project.command(&["check"]).env("REDIS_PASSWORD", "hush-password").output().unwrap();
    assert!(check.status.success(), "{}{text}", String::from_utf8_lossy(&check.stderr));
    assert_says(&project.keepwarm(&init).expect(1).text(), "is there already");
}

#[test]
fn an_empty_database_points_to_the_one_that_has_keys() {
    let (redis, project) = (Redis::start(), no_config());
    redis::pipe().cmd("SELECT").arg(3).cmd("SET").arg(("item:1", "{}", "EX", 60)).exec(&mut redis.connect()).unwrap();
    assert_says(&project.keepwarm(&["scan", "--redis", &redis.url()]).expect(0).text(), "end the URL with /3");
    assert_says(&project.keepwarm(&["init", "--from-redis", &redis.url()]).expect(1).text(), "end the URL with /3");
    assert!(!project.path("hotkeys.yaml").exists());
    assert_says(&project.keepwarm(&["scan", "--redis", "http://127.0.0.1:1"]).expect(2).text(), "give a URL such as");
}

#[test]
fn a_django_app_gets_from_a_draft_to_no_misses_with_no_list_written_by_hand() {
    const LIFETIME: i64 = 5;
    let ((pair, _database), project) = (Pair::django(3, LIFETIME), no_config());
    let misses = || (1..=3).filter(|id| pair.main.get(&format!("/products/{id}"))["missed"] == true).count();
    assert_eq!(misses(), 3);
    project.keepwarm(&["init", "--from-redis", &pair.redis.url()]).expect(0);
    let draft = std::fs::read_to_string(project.path("hotkeys.yaml")).unwrap();
    let answered = draft
        .replace("http://127.0.0.1:8001", &pair.extra.url())
        .replace("127.0.0.1:6380", &format!("127.0.0.1:{}", pair.capture))
        .replace("KEEPWARM_LISTEN", "TEST_LISTEN");
    project.write("hotkeys.yaml", &answered);
    misses();
    assert_says(&project.keepwarm(&["check", "--connect"]).expect(1).text(), "check path");
    project.write("hotkeys.yaml", answered.replace("path: /product/", "path: /products/"));
    project.keepwarm(&["check", "--connect"]).expect(0);
    let _service = project.run();
    let mut last_miss = now_ms();
    wait_until("three lifetimes without a miss", || {
        last_miss = if misses() > 0 { now_ms() } else { last_miss };
        std::thread::sleep(seconds(0.1));
        now_ms() > last_miss + 3000 * LIFETIME
    });
}
