//! Parts, `omit` and collections with an HTTP origin.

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
    let (redis, api) = (
        Redis::start(),
        Api::start(move |request| Answer::json(if request.ids() == ["3%3ADE"] { "[]" } else { items })),
    );
    let fields = format!("{PRICE}, path: '/prices?ids={{ids}}', ids: [1, 2, 3], omit: [track, country, cost]");
    Project::new(&config(&redis.config(), &api.url(), &[("price", &fields)])).keepwarm(&["warm"]).expect(0);
    assert_eq!(api.requests()[0].target, "/prices?ids=1%3ADE,2%3ADE,3%3ADE");
    assert_eq!(cached(&redis, "price:*"), [r#"price:1:DE = {"amount":1.10}"#, r#"price:2:DE = {"amount":2.10}"#]);

    let fields = "key: all, path: /prices, omit: [cost, country]";
    Project::new(&config(&redis.config(), &api.url(), &[("all", fields)])).keepwarm(&["warm"]).expect(0);
    assert_eq!(cached(&redis, "all"), [r#"all = [{"track":2,"amount":2.10},{"track":"1","amount":1.10}]"#]);
}

#[test]
fn collections_come_from_objects_and_arrays() {
    let api = Api::start(|request| match &*request.target {
        "/user/1" => Answer::json(r#"{"name":"A\u006en","credit":19.90,"tags":[1, 2],"city":null,"secret":"x"}"#),
        "/tags/1" => Answer::json(r#"["b",7,null,{"a":1},"b"]"#),
        "/tags/2" => Answer::json("[]"),
        "/plays?ids=2" | "/keyed?ids=2" => Answer::json("[]"),
        "/plays?ids=1,2" | "/plays?ids=1" => {
            Answer::json(r#"[{"id":1,"track":"x","n":2.5},{"id":1,"track":9,"n":"1"}]"#)
        }
        "/keyed?ids=1" => Answer::json(r#"{"1":[{"track":"x","n":2.50}]}"#),
        "/keyed?ids=1,2" => Answer::json(r#"{"1":[{"track":"x","n":2.50}],"2":[]}"#),
        _ => Answer::new(404, &[], ""),
    });
    let groups = [
        ("a", "key: 'a:{id}', ids: [1, 2], type: hash, path: '/user/{id}', omit: secret"),
        ("b", "key: 'b:{id}', ids: [1, 2], type: list, path: '/tags/{id}'"),
        ("c", "key: 'c:{id}', ids: [1, 2], type: set, path: '/tags/{id}'"),
        ("d", "key: 'd:{id}', ids: [1, 2], type: zset, path: '/plays?ids={ids}', value: {column: track, score: n}"),
        ("e", "key: 'e:{id}', ids: [1, 2], type: hash, path: '/keyed?ids={ids}', value: {field: track, column: n}"),
    ];
    let redis = Redis::start();
    let project = Project::new(&config(&redis.config(), &api.url(), &groups));
    project.keepwarm(&["warm"]).expect(0);
    let stored = [
        "a:1 = hash(credit: 19.90, name: Ann, tags: [1, 2])",
        r#"b:1 = list(b, 7, {"a":1}, b)"#,
        r#"c:1 = set(7, b, {"a":1})"#,
        "d:1 = zset(9: 1, x: 2.5)",
        "e:1 = hash(x: 2.50)",
    ];
    assert_eq!(cached(&redis, "?:*"), stored);

    for (group, reply, problem) in
        [("a", "[1]", "a hash needs an object"), ("b", r#"{"a":1}"#, "this list needs an array")]
    {
        api.always(Answer::json(reply));
        assert_says(&project.keepwarm(&["warm", group, "1", "--force"]).expect(1).stderr, problem);
    }
    assert_eq!(cached(&redis, "?:*"), stored);
}
