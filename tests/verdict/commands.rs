//! Commands say what they did not do.

use crate::support::*;

#[test]
fn warm_of_a_fresh_id_says_that_it_was_not_reloaded_and_how_to() {
    let (redis, shop) = (Redis::start(), Shop::with_items(2));
    let project = shop.config(&redis.config()).group("item", 1..=2, "confirm_after: 50ms").project();
    assert_says(&project.keepwarm(&["warm", "item", "1"]).expect(0).stdout, "item: reloaded 1\nok:");
    shop.set_version(2);

    let printed = project.keepwarm(&["warm", "item", "1", "2"]).expect(0).text();
    assert_says(&printed, "reloaded 1, and did not reload 1 that was not due");
    assert_says(&printed, "run: keepwarm warm --force item 1 2");
    assert!(!printed.contains("ok:"), "{printed}");
    assert_eq!(version(redis.get("item:1")), Some(1));

    assert_says(&project.keepwarm(&["warm", "--force", "item", "1", "2"]).expect(0).stdout, "item: reloaded 2\nok:");
    assert_eq!(version(redis.get("item:1")), Some(2));
}

#[test]
fn warm_by_force_of_a_group_that_only_extends_says_that_nothing_was_reloaded() {
    let redis = Redis::start();
    redis.call::<()>(&["SET", "page:1", "wrong", "EX", "5"]);
    let group = "{key: 'page:{id}', mode: extend, ttl: 1h, max_stale: forever, ids: [1]}";
    let project = Project::new(&format!("{}\ngroups: {{page: {group}}}", redis.config()));
    assert_says(&project.keepwarm(&["warm"]).expect(0).stdout, "reloaded 0, and extended the TTL of 1\nok:");
    for (arguments, code) in [(&["warm", "--force"][..], 0), (&["warm", "--force", "page"], 1)] {
        let printed = project.keepwarm(arguments).expect(code).text();
        assert_says(&printed, "no value was reloaded");
        assert!(!printed.contains("ok:"), "{printed}");
    }
}

#[test]
fn an_unlisted_key_that_may_be_stale_for_ever_stays_until_it_is_excluded_as_the_docs_say() {
    let (redis, shop) = (Redis::start(), Shop::with_items(2));
    let config = |ids: &[u32]| {
        shop.config(&redis.config())
            .group("item", ids, "max_stale: forever, confirm_after: 50ms, exclude: [{file: out.txt}]")
            .text()
    };
    let project = Project::new(&config(&[1, 2]));
    project.write("out.txt", "");
    project.keepwarm(&["warm"]).expect(0);
    project.configure(&config(&[1]));
    assert_eq!(redis.call::<i64>(&["PTTL", "item:2"]), -1);
    assert_says(&project.keepwarm(&["explain", "item:2"]).stdout, "it stays as it is until you DEL it or exclude it");

    project.write("out.txt", "2\n");
    assert_says(&project.keepwarm(&["warm"]).expect(0).stdout, "deleted 1 excluded key");
    assert_eq!(redis.get("item:2"), None);
}
