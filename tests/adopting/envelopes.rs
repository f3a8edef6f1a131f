//! An envelope that the app already reads.

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};

use super::*;
use crate::support::{Project, throughout, wait_until};

fn project(redis: &Redis, api: &Api, time: &str, fields: &str) -> Project {
    let fields = format!(
        "format: envelope, envelope: {{data_field: body, expiry_field: until, time: {time}}}, \
         path: '/items/{{id}}', select: /data, confirm_after: 50ms, ids: [1], {fields}"
    );
    Project::new(&config(redis, &format!("url: '{}'", api.url()), &fields))
}

#[test]
fn it_has_only_the_two_members_in_each_time_format() {
    let (redis, api) = (Redis::start(), Api::start(answer_item));
    let shanghai = |text, form| NaiveDateTime::parse_from_str(text, form).unwrap().and_utc() - TimeDelta::hours(8);
    for time in ["epoch_ms", "epoch_s", "rfc3339", "iso_local", "datetime_local"] {
        redis.call::<()>(&["FLUSHALL"]);
        project(&redis, &api, time, "ttl: 1h, max_stale: forever").keepwarm(&["warm"]).expect(0);
        let value = redis.get("item:1").unwrap();
        let until =
            value.strip_prefix(&format!(r#"{{"body":{},"until":"#, item("1"))).unwrap().strip_suffix('}').unwrap();
        let until = until.to_owned().leak();
        let until = match time {
            "epoch_ms" => DateTime::from_timestamp_millis(until.parse().unwrap()).unwrap(),
            "epoch_s" => DateTime::from_timestamp(until.parse().unwrap(), 0).unwrap(),
            "rfc3339" => shanghai(until, "\"%FT%T%.f+08:00\""),
            "iso_local" => shanghai(until, "\"%FT%T%.f\""),
            _ => shanghai(until, "\"%F %T\""),
        };
        assert!((52..=60).contains(&(until - Utc::now()).num_minutes()), "{value}");
        assert_eq!(redis.call::<i64>(&["PTTL", "item:1"]), -1);
    }
}

#[test]
fn a_missing_id_gets_null_value_and_a_finite_max_stale_gives_a_ttl() {
    let (redis, api) = (Redis::start(), Api::start(|_| Answer::new(404, &[], "")));
    let project = project(&redis, &api, "epoch_ms", "ttl: 1h, max_stale: 1h, null_value: ''");
    project.keepwarm(&["warm"]).expect(0);
    assert_eq!(redis.get("item:1").unwrap(), "");
    api.answer_with(answer_item);
    project.keepwarm(&["warm", "--force"]).expect(0);
    assert!((7100..=7200).contains(&redis.call::<i64>(&["TTL", "item:1"])));
}

#[test]
fn the_apps_own_envelope_is_left_until_it_runs_low() {
    let (redis, api) = (Redis::start(), Api::start(answer_item));
    // As Jackson writes a LocalDateTime.
    let theirs = |year| format!(r#"{{"until":[{year},1,2,3,4,5],"body":{{"id":1}}}}"#);
    redis.call::<()>(&["SET", "item:1", &theirs(2100)]);
    let project = project(&redis, &api, "iso_local", "ttl: 1h, max_stale: forever");
    project.keepwarm(&["warm"]).expect(0);
    assert_eq!((api.count(), redis.get("item:1")), (0, Some(theirs(2100))));
    redis.call::<()>(&["SET", "item:1", &theirs(2001)]);
    project.keepwarm(&["warm"]).expect(0);
    assert!(redis.get("item:1").unwrap().contains("19.90"));
}

#[test]
fn forever_outlasts_an_outage_and_shows_as_stale() {
    let (redis, api) = (Redis::start(), Api::start(answer_item));
    let project = project(&redis, &api, "epoch_s", "ttl: 3s, max_stale: forever");
    let service = project.run();
    service.wait_for_keys("fresh", 1);
    api.always(Answer::new(500, &[], ""));
    service.wait_for_keys("stale", 1);
    let last = redis.get("item:1").unwrap();
    throughout(LIFETIME, || assert_eq!(redis.call::<i64>(&["PTTL", "item:1"]), -1));
    api.answer_with(answer_item);
    wait_until("a new value", || redis.get("item:1").unwrap() != last);
}
