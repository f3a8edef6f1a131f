//! The mass-deletion check judges the whole group, on every path.

use super::*;

#[test]
fn a_batch_that_is_mostly_deleted_rows_is_believed_in_a_group_that_is_not() {
    let (redis, shop) = (Redis::start(), Shop::with_items(2000));
    let project = shop.config(&redis.config()).group("item", 1..=2000, "format: plain, confirm_after: 50ms").project();
    let service = project.run();
    service.wait_for_refreshes("written", 4000);

    shop.execute("DELETE FROM items WHERE id <= 25");
    redis::cmd("DEL").arg(keys_of("item", 30)).exec(&mut redis.connect()).unwrap();
    wait_for_version(&mut redis.client(), &keys_of("item", 30)[25..], 1);
    service.wait_for_keys("not_found", 25);
}

#[test]
fn a_row_that_was_found_is_written_though_most_others_have_vanished() {
    let (redis, shop) = (Redis::start(), Shop::with_items(100));
    let project = shop.config(&redis.config()).group("item", 1..=100, "ttl: 2s").project();
    let service = project.run();
    service.wait_for_keys("fresh", 100);

    shop.execute("DELETE FROM items WHERE id > 5; UPDATE items SET version = 2");
    wait_for_version(&mut redis.client(), &keys_of("item", 5), 2);
    service.wait_for_keys("stale", 95);
    assert_eq!(service.keys("not_found"), 0);
}

#[test]
fn an_emptied_table_deletes_no_key_that_is_requested_or_named_on_its_own() {
    let (redis, shop) = (Redis::start(), Shop::with_items(40));
    let project = shop.config(&redis.config()).group("item", 1..=40, "format: plain, confirm_after: 50ms").project();
    let service = project.run();
    service.wait_for_refreshes("written", 80);

    shop.execute("DELETE FROM items");
    for (count, key) in keys_of("item", 40).into_iter().enumerate() {
        request(&redis, [key]);
        wait_until("an answer", || service.refreshes("failed") + service.refreshes("not_found") > count);
    }
    drop(service);
    redis.call::<()>(&["EXPIRE", "item:1", "30"]);
    assert_says(&project.keepwarm(&["warm", "item", "1"]).expect(1).text(), "max_not_found");
    assert_eq!(present(&redis, "item:*"), 40);
}

#[test]
fn a_gateway_that_answers_404_to_everything_deletes_no_small_group() {
    for count in [2, 10] {
        let (redis, api) =
            (Redis::start(), Api::start(|request| Answer::json(format!(r#"{{"id":{}}}"#, request.ids()[0]))));
        let project = api_project(&redis, &api, 1..=count, "", "path: '/items/{id}', ttl: 2s, max_stale: 1h");
        let service = project.run();
        service.wait_for_keys("fresh", count as usize);

        api.always(Answer::new(404, &["Content-Type: text/plain"], "404 page not found"));
        service.wait_for_log("max_not_found");
        service.wait_for_keys("stale", count as usize);
        assert_eq!((present(&redis, "p:*"), service.keys("not_found")), (count as usize, 0));
    }
}
