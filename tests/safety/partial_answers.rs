//! An answer that depends on the rest of its batch, and a batch that one id makes fail.

use super::*;

#[test]
fn an_api_that_answers_for_a_hundred_items_at_most_still_gives_all_thousand() {
    let caps: [fn(&ApiRequest) -> Answer; 2] = [
        |request| items(request.ids().into_iter().filter(|id| id.len() < 5).take(100)),
        // This one looks at only the first ids.
        |request| items(request.ids().into_iter().take(100).filter(|id| id.len() < 5)),
    ];
    for cap in caps {
        let (redis, api) = (Redis::start(), Api::start(cap));
        let project = api_project(&redis, &api, (1..=1000).chain(10_001..=10_003), "", BATCHED);
        let said = project.keepwarm(&["warm"]).expect(0).text();
        assert_eq!((present(&redis, "p:*"), said.matches("at most 100 ids").count()), (1000, 1), "{said}");
        assert_says(&said, "no row: 10001, 10002, 10003\n");
        assert!(api.count() < 50, "{} requests", api.count());
    }
}

#[test]
fn each_key_holds_what_the_query_gives_for_its_id_alone() {
    let database = Database::postgres();
    database.execute(
        "CREATE TABLE tracks AS SELECT n AS id, n % 25 + 1 AS genre, n AS sold FROM generate_series(1, 1000) n",
    );
    for (genres, query, value) in [
        (25, "SELECT genre, id FROM tracks WHERE genre IN ({ids}) ORDER BY sold DESC LIMIT 10", "rows"),
        // No genre is left out here, but each is cut short.
        (3, "SELECT genre, id FROM tracks WHERE genre IN ({ids}) ORDER BY sold DESC LIMIT 10", "rows"),
        (5, "SELECT genre, rank() OVER (ORDER BY max(sold)) FROM tracks WHERE genre IN ({ids}) GROUP BY genre", "row"),
    ] {
        let redis = Redis::start();
        let project = Project::new(&format!(
            "{}\norigins: {{db: {{url: '{}'}}}}\ngroups:\n  top: {{key: 'top:{{id}}', format: plain, origin: db, ttl: 2s, \
             query: '{query}', id_column: genre, value: {value}, ids: {:?}}}",
            redis.config(),
            database.url(),
            (1..=genres).collect::<Vec<_>>(),
        ));
        let service = project.run();
        for genre in 1..=genres {
            let alone = query.replace("{ids}", &genre.to_string());
            let alone: Value = database.value(&format!("SELECT json_agg(it)::text FROM ({alone}) it")).parse().unwrap();
            let stored: Value = wait_for("the key", || redis.get(&format!("top:{genre}"))).parse().unwrap();
            assert_eq!(&stored, if value == "rows" { &alone } else { &alone[0] }, "{query}");
        }
        service.wait_for_refreshes("written", 3 * genres);
        assert_eq!(service.log().matches("one by one").count(), 1);
    }
}

#[test]
fn a_limit_that_is_never_reached_and_a_column_that_always_changes_keep_their_batches() {
    let (redis, shop) = (Redis::start(), Shop::with_items(100));
    let query = "SELECT id, random() FROM items WHERE id IN ({ids}) AND (SELECT request('item')) LIMIT 5000";
    let fields = format!("query: {query:?}, value: rows, confirm_after: 50ms");
    shop.config(&redis.config()).group("item", 1..=110, &fields).project().keepwarm(&["warm"]).expect(0);
    assert!(shop.requests().len() < 20, "{} requests", shop.requests().len());
}

#[test]
fn an_id_that_makes_its_batch_fail_is_named_and_holds_up_no_other() {
    let api = Api::start(
        |request| if request.ids().contains(&"777") { Answer::new(500, &[], "") } else { items(request.ids()) },
    );
    let redis = Redis::start();
    let project = api_project(&redis, &api, 1..=1000, "", BATCHED);
    let service = project.run();
    service.wait_for_keys("fresh", 999);
    service.wait_for_log("example_id=\"777\"");
    assert_eq!(service.log().matches("example_id").count(), 1);

    let before = api.count();
    wait_until("more tries", || api.count() > before + 2);
    let retries = api.requests().into_iter().skip(before).filter(|request| request.ids().contains(&"777"));
    assert!(retries.into_iter().all(|request| request.ids().len() == 1));
}

#[test]
fn a_row_that_is_too_slow_is_named_and_holds_up_no_other() {
    let (redis, shop) = (Redis::start(), Shop::with_items(500));
    let query = "SELECT id, version, CASE id WHEN 77 THEN pg_sleep(60) END::text FROM items WHERE id IN ({ids})";
    let config = shop.config(&redis.config()).origin("shop", "timeout: 1s");
    let service = config.group("item", 1..=500, &format!("query: {query:?}")).project();
    let service = service.run();
    service.wait_for_keys("fresh", 499);
    service.wait_for_log("example_id=\"77\"");
}

#[test]
fn an_origin_that_is_down_is_not_searched_for_a_bad_id() {
    let (redis, api) = (Redis::start(), Api::start(|_| Answer::new(500, &[], "")));
    let project = api_project(&redis, &api, 1..=5000, "", BATCHED);
    let service = project.run();
    service.wait_for_refreshes("failed", 1);
    throughout(seconds(4.0), || assert!(api.count() <= 25, "{} requests", api.count()));
    api.answer_with(|request| items(request.ids()));
    service.wait_for_keys("fresh", 5000);
}
