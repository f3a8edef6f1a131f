//! Parts and `omit` with an HTTP origin.

use super::{cached, config};
use crate::support::*;

const PRICE: &str = "key: 'price:{track}:{country}', parts: {track: listed, country: [DE]}, id_pattern: '.+'";

#[test]
fn each_part_is_escaped_in_its_own_place_and_cannot_climb() {
    let (redis, api) = (Redis::start(), Api::start(|request| Answer::json(format!("{:?}", request.target))));
    let fields = format!("{PRICE}, path: '/tracks/{{track}}/price?in={{country}}&id={{id}}', ids: ['a&b', '..']");
    let project = Project::new(&config(&redis.config(), &api.url(), &[("price", &fields)]));
    let ran = project.keepwarm(&["warm", "--dry-run"]).expect(1);
    assert_says(&ran.stderr, "would change the path");
    project.keepwarm(&["warm", "price", "a&b"]).expect(0);
    assert_eq!(cached(&redis, "price:*"), [r#"price:a&b:DE = "/tracks/a%26b/price?in=DE&id=a%26b""#]);
}

#[test]
fn a_batch_is_matched_by_members_that_omit_may_drop() {
    let items = r#"[{"country":"DE","track":2,"amount":2.10,"cost":1},{"track":"1","country":"DE","amount":1.10}]"#;
    let (redis, api) = (Redis::start(), Api::start(move |_| Answer::json(items)));
    let fields = format!("{PRICE}, path: '/prices?ids={{ids}}', ids: [1, 2, 3], omit: [track, country, cost]");
    Project::new(&config(&redis.config(), &api.url(), &[("price", &fields)])).keepwarm(&["warm"]).expect(0);
    assert_eq!(api.requests()[0].target, "/prices?ids=1%3ADE,2%3ADE,3%3ADE");
    assert_eq!(cached(&redis, "price:*"), [r#"price:1:DE = {"amount":1.10}"#, r#"price:2:DE = {"amount":2.10}"#]);

    let fields = "key: all, path: /prices, omit: [cost, country]";
    Project::new(&config(&redis.config(), &api.url(), &[("all", fields)])).keepwarm(&["warm"]).expect(0);
    assert_eq!(cached(&redis, "all"), [r#"all = [{"track":2,"amount":2.10},{"track":"1","amount":1.10}]"#]);
}
