//! Nacos lists. The tests in `real` need r-nacos, and are run by `make test-nacos`.

use std::time::{Duration, Instant};

use keepwarm::daemon::config::{ListConfig, ListSource, NacosSource};

use super::{assert_says, rig::*};
use crate::support::{MockNacos, NacosFault, Redis, free_port, wait_until};

fn nacos(source: NacosSource) -> ListConfig {
    list(ListSource::Nacos(source))
}

/// A list that learns of changes by the long poll or not at all.
fn pushed(source: NacosSource) -> ListConfig {
    ListConfig { every: Duration::from_secs(3600), ..nacos(source) }
}

fn with_login(url: String, password: &str) -> NacosSource {
    NacosSource { username: Some("admin".into()), password: Some(password.into()), ..nacos_source(url) }
}

fn both_apis(test: impl Fn(&Redis, MockNacos)) {
    for v3 in [false, true] {
        let server = MockNacos::start("1,2");
        server.state().v3 = v3;
        test(&Redis::start(), server);
    }
}

#[test]
fn the_long_poll_brings_a_change_even_after_a_config_that_did_not_parse() {
    let (redis, server) = (Redis::start(), MockNacos::start("1"));
    server.state().namespace = Some("prod".into());
    let rig = Rig::follow(&redis, pushed(NacosSource { namespace: Some("prod".into()), ..nacos_source(server.url()) }));
    wait_until("the long poll", || server.requests("listener") == 1);
    server.publish("[1, 2");
    rig.wait_for_error("cut off", "1");
    wait_until("the next long poll", || server.requests("listener") == 2);
    server.publish("[1, 2]");
    rig.wait_for_ids("1 2");
}

#[test]
fn a_user_of_one_namespace_has_the_long_poll_and_a_refused_one_fails_nothing() {
    let (redis, server) = (Redis::start(), MockNacos::start("1"));
    server.state().namespace = Some("prod".into());
    server.state().password = Some("pw".into());
    server.state().limited = true;
    let source = || NacosSource { namespace: Some("prod".into()), ..with_login(server.url(), "pw") };
    let rig = Rig::follow(&redis, pushed(source()));
    wait_until("the long poll", || server.requests("listener") == 1);
    server.publish("2");
    rig.wait_for_ids("2");
    drop(rig);

    server.state().refuses_long_poll = true;
    let rig = Rig::follow(&redis, nacos(source()));
    wait_until("many refusals", || {
        assert_eq!(rig.report().error, None);
        server.requests("listener") > 10
    });
    assert_eq!(server.requests("login"), 2);
}

#[test]
fn an_access_key_signs_every_request() {
    both_apis(|redis, server| {
        server.state().secret_key = Some("s3cret".into());
        for namespace in [None, Some("prod".to_owned())] {
            server.state().namespace = namespace.clone();
            let signing = |secret: &str| {
                let access_key = Some(("id".into(), secret.into()));
                NacosSource { namespace: namespace.clone(), access_key, ..nacos_source(server.url()) }
            };
            assert_says(&Rig::once(redis, nacos(signing("wrong"))).report().error.unwrap(), "refused the AccessKey");
            let v3 = server.state().v3;
            let rig = Rig::follow(redis, if v3 { nacos(signing("s3cret")) } else { pushed(signing("s3cret")) });
            for ids in ["3", "4"] {
                server.publish(ids);
                rig.wait_for_ids(ids);
            }
        }
    });
}

#[test]
fn the_public_namespace_is_asked_for_by_no_name() {
    both_apis(|redis, server| {
        let within = |namespace: &str| {
            Rig::once(
                redis,
                nacos(NacosSource { namespace: Some(namespace.into()), ..nacos_source(server.url() + "/nacos/") }),
            )
        };
        assert_eq!(within("public").ids(), "1 2");
        assert_says(
            &within("prod").report().error.unwrap(),
            "no config \"hot\" in group \"DEFAULT_GROUP\" of namespace \"prod\"",
        );
    });
}

#[test]
fn no_failure_of_nacos_changes_the_ids() {
    both_apis(|redis, server| {
        let rig = Rig::follow(redis, nacos(nacos_source(server.url())));
        let v3 = server.state().v3;
        for (fault, reason) in [
            (NacosFault::Editing, if v3 { "no config" } else { "being rewritten" }),
            (NacosFault::Status(503), "503"),
            (NacosFault::Status(403), "set username and password"),
            (NacosFault::CutOff, "cut off"),
            (NacosFault::HtmlPage, if v3 { "not from Nacos" } else { "HTML" }),
        ] {
            server.fail(Some(fault));
            rig.wait_for_error(reason, "1 2");
            server.fail(None);
            rig.wait_for_ids("1 2");
        }
        server.state().content = None;
        rig.wait_for_error("no config", "1 2");
        server.publish("3");
        rig.wait_for_ids("3");
    });
}

#[test]
fn a_moment_of_409_or_20004_in_an_edit_is_not_even_a_failure() {
    both_apis(|redis, server| {
        server.state().faults = [NacosFault::Editing; 2].into();
        let rig = Rig::once(redis, nacos(nacos_source(server.url())));
        assert_eq!((rig.ids().as_str(), rig.report().error), ("1 2", None));
    });
}

#[test]
fn a_server_can_be_upgraded_under_a_list() {
    let (redis, server) = (Redis::start(), MockNacos::start("1"));
    let rig = Rig::once(&redis, nacos(nacos_source(server.url())));
    server.state().v3 = true;
    server.publish("2");
    rig.read_all(false);
    assert_eq!((rig.ids().as_str(), rig.report().error), ("2", None));
}

#[test]
fn an_expired_token_is_replaced_without_a_failure() {
    both_apis(|redis, server| {
        server.state().password = Some("p&ss word".into());
        let rig = Rig::once(redis, nacos(with_login(server.url(), "p&ss word")));
        rig.read_all(false);
        assert_eq!(server.requests("login"), 1);
        server.state().token = None;
        server.publish("3");
        rig.read_all(false);
        assert_eq!((rig.ids().as_str(), rig.report().error, server.requests("login")), ("3", None, 2));
        assert_eq!(server.requests("secret-token") + server.requests("word"), 0, "a secret is in a URL");
    });
}

#[test]
fn a_wrong_password_is_named_and_not_hammered() {
    let (redis, server) = (Redis::start(), MockNacos::start("1"));
    server.state().password = Some("right".into());
    let start = Instant::now();
    let rig = Rig::once(&redis, nacos(with_login(server.url(), "hunter2")));
    (0..5).for_each(|_| rig.read_all(false));
    assert_eq!(rig.report().error.unwrap(), "Nacos refused the login; check username and password");
    assert!(server.requests("login") as u64 <= 1 + start.elapsed().as_secs() / 5);
}

#[test]
fn the_next_address_takes_over() {
    let (redis, mut first, second) = (Redis::start(), MockNacos::start("1"), MockNacos::start("2"));
    let urls = vec![format!("http://127.0.0.1:{}", free_port()), first.url(), second.url()];
    let rig = Rig::follow(&redis, nacos(NacosSource { urls, ..nacos_source(String::new()) }));
    assert_eq!(rig.ids(), "1");
    first.stop();
    rig.wait_for_ids("2");
}

#[test]
fn a_long_poll_that_never_waits_does_not_make_the_list_spin() {
    let (redis, server) = (Redis::start(), MockNacos::start("1"));
    server.state().cries_wolf = true;
    let _rig = Rig::follow(&redis, pushed(nacos_source(server.url())));
    wait_until("the long poll", || server.requests("listener") > 0);
    crate::support::throughout(Duration::from_millis(300), || assert!(server.requests("listener") <= 2));
}

mod real {
    use super::*;
    use crate::support::RealNacos;

    #[test]
    #[ignore = "make test-nacos"]
    fn the_long_poll_follows_the_config_of_one_namespace() {
        let (redis, server) = (Redis::start(), RealNacos::start(None));
        server.publish("", "hot", "1");
        server.publish("prod", "hot", "product: [007, 商品]");
        let within =
            |namespace: &str| pushed(NacosSource { namespace: Some(namespace.into()), ..nacos_source(server.url()) });
        let (public, prod) = (Rig::follow(&redis, within("public")), Rig::follow(&redis, within("prod")));
        assert_eq!([public.ids(), prod.ids()], ["1", "007 商品"]);
        server.publish("prod", "hot", "product: [2");
        prod.wait_for_error("not a valid", "007 商品");
        server.publish("prod", "hot", "product: [2]");
        prod.wait_for_ids("2");
        server.publish("", "hot", "[]");
        public.wait_for_ids("");
        assert_says(&Rig::once(&redis, within("other")).report().error.unwrap(), "no config");
    }

    #[test]
    #[ignore = "make test-nacos"]
    fn tokens_are_renewed_for_as_long_as_the_list_is_followed() {
        let (redis, server) = (Redis::start(), RealNacos::start(Some(2)));
        server.publish("", "hot", "1");
        let error = |source| Rig::once(&redis, nacos(source)).report().error.unwrap();
        assert_says(&error(nacos_source(server.url())), "set username and password");
        assert_says(&error(with_login(server.url(), "wrong")), "username and password");

        let rig = Rig::follow(&redis, nacos(with_login(server.url(), "admin")));
        for id in ["2", "3"] {
            crate::support::throughout(Duration::from_secs(4), || assert_eq!(rig.report().error, None));
            server.publish("", "hot", id);
            rig.wait_for_ids(id);
        }
    }

    #[test]
    #[ignore = "make test-nacos"]
    fn a_list_outlives_a_restart_of_both_nacos_and_the_replica() {
        let (redis, mut server) = (Redis::start(), RealNacos::start(Some(3600)));
        server.publish("", "hot", "1,2");
        let mut source = with_login(server.url(), "admin");
        source.urls.insert(0, format!("http://127.0.0.1:{}", free_port()));
        let old = Rig::follow(&redis, nacos(source.clone()));
        old.wait_for_ids("1 2");
        server.stop();
        old.wait_for_error("cannot connect", "1 2");
        let new = Rig::follow(&redis, nacos(source));
        new.wait_for_error("cannot connect", "1 2");
        server.restart();
        server.publish("", "hot", "3");
        old.wait_for_ids("3");
        new.wait_for_ids("3");
    }
}
