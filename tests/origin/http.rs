//! Requests to an HTTP origin, and what its replies are taken to mean.

use std::time::Duration;

use keepwarm::daemon::{config::HttpRequest, origin::Fault};

use super::*;
use crate::support::{Answer, Api, Certificates, Process, free_port, wait_until};

fn bare(origin: OriginConfig, path: &str) -> LoadConfig {
    let request = HttpRequest { path: path.into(), select: String::new(), expect: Vec::new(), not_found: Vec::new() };
    source(origin, Request::Http(request))
}

/// For an API that answers `{code, msg, data}`.
fn wrapped(origin: OriginConfig, path: &str) -> LoadConfig {
    let rule = |code: i32| vec![("/code".into(), code.into())];
    let request = HttpRequest { path: path.into(), select: "/data".into(), expect: rule(0), not_found: rule(40401) };
    source(origin, Request::Http(request))
}

#[tokio::test]
async fn the_selected_json_is_kept_byte_for_byte() {
    let item = r#"{"@type":"Shop", "id":1234567890123456789,"price":19.90,"name":"\u6c34", "e":1E+400}"#;
    let api = Api::start(move |_| Answer::json(format!("\u{feff}{{\"data\": {item} ,\"code\":0}}\r\n")));
    let items = fetcher(&wrapped(origin(&api.url()), "/items/{id}"));
    assert_eq!((items.max_ids(), load(&items, &["1"]).await), (1, vec![item.to_owned()]));

    api.always(Answer::json(format!(r#"{{"code":0,"data":[{{"id":7}},null,{item},{{"id":"k\u0031"}}]}}"#)));
    let ids = ["1234567890123456788", "1234567890123456789", "007", "k1"];
    let items = fetcher(&wrapped(origin(&api.url()), "/items?ids={ids}"));
    assert_eq!(load(&items, &ids).await, ["-", item, "-", r#"{"id":"k\u0031"}"#]);
}

#[tokio::test]
async fn a_batch_may_be_keyed_by_id_and_give_rows_or_one_member() {
    let api = Api::start(|_| Answer::json(r#"{"1":{"page":"<p>\"a\""},"2":null,"3":{}}"#));
    let source = bare(origin(&api.url()), "/items?ids={ids}");
    let page = LoadConfig { value: Shape::Column("page".into()), enveloped: false, ..source.clone() };
    assert_eq!(load(&fetcher(&page), &["1", "2", "3"]).await, ["<p>\"a\"", "-", "!the item has no member `page`"]);
    api.always(Answer::json(r#"[{"id":1,"n":1}, {"id":1,"n":2}]"#));
    let rows = fetcher(&LoadConfig { value: Shape::Rows, ..source });
    assert_eq!(load(&rows, &["1", "2"]).await, [r#"[{"id":1,"n":1},{"id":1,"n":2}]"#, "[]"]);
}

#[tokio::test]
async fn no_bad_reply_becomes_a_value_or_an_absence() {
    let api = Api::start(|_| Answer::json(""));
    let origin = OriginConfig { timeout: Duration::from_secs(1), max_body: 1000, ..origin(&api.url()) };
    let items = fetcher(&wrapped(origin.clone(), "/items/{id}?token=hunter2"));
    for (name, answer) in Answer::failures(1000) {
        api.always(answer);
        let error = items.fetch(&["1"]).await.expect_err(name);
        assert!(!error.message.contains("hunter2") && !error.message.contains("Sign in"), "{name}: {error}");
    }
    let batch = fetcher(&bare(origin.clone(), "/items?ids={ids}"));
    for answer in [Answer::new(404, &[], ""), Answer::json(r#"{"error":"busy"}"#), Answer::json(r#"[{"id":9}]"#)] {
        api.always(answer);
        batch.fetch(&["1", "2"]).await.unwrap_err();
    }
    api.always(Answer::json(r#"[{"id":1},{"id":9}]"#));
    assert!(matches!(batch.fetch(&["1", "2"]).await.unwrap()[..], [Loaded::Found(_), Loaded::Failed(_)]));

    api.always(Answer::json(r#"{"code":50001,"data":null}"#));
    let request = HttpRequest { path: "/{id}".into(), select: "/data".into(), expect: vec![], not_found: vec![] };
    fetcher(&source(origin, Request::Http(request))).fetch(&["1"]).await.unwrap_err();
}

#[tokio::test]
async fn with_no_expect_the_usual_forms_of_an_error_are_failures() {
    let api = Api::start(|_| Answer::json(""));
    let selecting = |path: &str, select: &str| {
        let request = HttpRequest { path: path.into(), select: select.into(), expect: vec![], not_found: vec![] };
        fetcher(&source(origin(&api.url()), Request::Http(request)))
    };
    let groups = [selecting("/{id}", ""), selecting("/{id}", "/data"), selecting("/?ids={ids}", "/data")];
    for body in [
        r#"{"code":500,"msg":"db down"}"#,
        r#"{"code":"B0001","message":"db down","data":[],"traceId":"a1"}"#,
        r#"{"code":50001,"msg":"db down","data":{"id":500},"cost":3}"#,
        r#"{"code":1,"data":{}}"#,
        r#"{"Code":"InternalError","Message":"db down","RequestId":"a1"}"#,
        r#"{"errcode":40001,"errmsg":"db down"}"#,
        r#"{"success":false,"data":[]}"#,
        r#"{"ok":false,"error":"db down"}"#,
        r#"{"error":{"code":503,"message":"db down"}}"#,
        r#"{"errors":[{"message":"db down"}],"data":{"product":null}}"#,
        r#"{"status":"error","message":"db down"}"#,
        r#"{"result":"fail","reason":"db down"}"#,
        r#"{"timestamp":1,"status":500,"error":"Internal Server Error","path":"/500"}"#,
        r#"{"type":"about:blank","title":"db down","status":503}"#,
        r#"{"errorMessage":"db down"}"#,
        r#"{"message":"Internal server error"}"#,
        r#"{"jsonrpc":"2.0","id":1,"error":{"code":-32603}}"#,
    ] {
        api.always(Answer::json(body));
        for group in &groups {
            let message = group.fetch(&["500"]).await.expect_err(body).message;
            assert!(message.contains("set expect") && !message.contains("db down"), "{body}: {message}");
        }
    }
    api.always(Answer::json(r#"{"data":[{"id":1,"error":"db down"},{"id":2,"status":"failed","error":"declined"}]}"#));
    let loaded = groups[2].fetch(&["1", "2"]).await.unwrap();
    assert!(matches!(loaded[..], [Loaded::Failed(_), Loaded::Found(_)]), "{loaded:?}");
}

#[tokio::test]
async fn a_row_with_a_code_or_a_status_is_a_value() {
    let api = Api::start(|_| Answer::json(""));
    let items = fetcher(&bare(origin(&api.url()), "/{id}"));
    for body in [
        r#"{"id":7,"code":500,"msg":"a row of an audit log"}"#,
        r#"{"sku":"7","status":"failed","message":"card declined"}"#,
        r#"{"code":500,"name":"Kettle"}"#,
        r#"{"code":"DE","status":"active"}"#,
        r#"{"status":"failed"}"#,
        r#"{"status":"shipped","message":"on its way"}"#,
        r#"{"status":2,"message":"on its way"}"#,
        r#"{"message":"Welcome"}"#,
        r#"{"job":"export","owner":"shop","pages":3,"error":"out of paper"}"#,
        r#"{"code":0,"msg":"","data":null}"#,
        r#"{"code":200,"msg":"fine","data":[]}"#,
        r#"{"code":1,"msg":"\u64cd\u4f5c\u6210\u529f","data":[]}"#,
        r#"{"code":10000,"msg":"here it is","data":{"n":1}}"#,
        r#"{"errcode":0,"errmsg":"ok","error":null,"errors":[]}"#,
    ] {
        api.always(Answer::json(body));
        assert_eq!(load(&items, &["7"]).await, [body]);
    }
    api.always(Answer::json(r#"{"code":"SAVE10","message":"10% off"}"#));
    assert!(load(&items, &["SAVE10"]).await[0].starts_with('{'));
}

#[tokio::test]
async fn each_way_to_say_no_such_id_is_understood() {
    let api = Api::start(|_| Answer::json(""));
    let items = fetcher(&wrapped(origin(&api.url()), "/items/{id}"));
    for answer in [
        Answer::new(404, &[], "<h1>Not Found</h1>"),
        Answer::json(r#"{"code":40401}"#),
        Answer::new(400, &[], r#"{"code":40401}"#),
        Answer::json(r#"{"code":0,"data":null}"#),
    ] {
        api.always(answer);
        assert_eq!(load(&items, &["1"]).await, ["-"]);
    }
}

#[tokio::test]
async fn retry_after_is_read_as_seconds_or_as_a_date() {
    let api = Api::start(|_| Answer::json(""));
    let items = fetcher(&bare(origin(&api.url()), "/items/{id}"));
    for (status, header, seconds) in
        [(429, "Retry-After: 7", Some(7)), (503, "Retry-After: 1", Some(1)), (429, "Retry-After: soon", None)]
    {
        api.always(Answer::new(status, &[header], ""));
        assert_eq!(items.fetch(&["1"]).await.unwrap_err().fault, Fault::Throttled(seconds.map(Duration::from_secs)));
    }
    api.always(Answer::new(429, &["Retry-After: Fri, 01 Jan 2100 00:00:00 GMT"], ""));
    assert!(matches!(items.fetch(&["1"]).await.unwrap_err().fault, Fault::Throttled(Some(_))));
}

#[tokio::test]
async fn an_id_cannot_change_the_path() {
    let api = Api::start(|_| Answer::json("{}"));
    let items = fetcher(&bare(origin(&format!("{}/v1/?key=k", api.url())), "/items/{id}/detail?full=1"));
    for id in ["..", ".", "../other", "..;", ""] {
        assert_eq!(load(&items, &[id]).await, ["!this id would change the path of the URL"]);
    }
    load(&items, &["a/b?c#%2e 水"]).await;
    let targets: Vec<_> = api.requests().into_iter().map(|request| request.target).collect();
    assert_eq!(targets, ["/v1/items/a%2Fb%3Fc%23%252e%20%E6%B0%B4/detail?key=k&full=1"]);
}

#[tokio::test]
async fn a_url_stays_within_what_servers_take() {
    let api = Api::start(|_| Answer::json("[]"));
    let items = fetcher(&bare(origin(&api.url()), "/items?ids={ids}"));
    let ids: Vec<_> = (0..500).map(|n| format!("{n:036}")).collect();
    let ids: Vec<_> = ids.iter().map(String::as_str).collect();
    assert_eq!((items.fetch(&ids).await.unwrap_err().fault, api.count()), (Fault::Data, 0));
    let requests = items.requests(&ids);
    assert_eq!((requests.concat(), requests[0].len()), (ids.clone(), items.max_ids()));
    load(&items, requests[0]).await;
    assert!((6900..7000).contains(&api.requests()[0].target.len()));
}

#[tokio::test]
async fn headers_follow_a_redirect_on_the_same_host_and_no_other() {
    let elsewhere = Api::start(|_| Answer::json("{}"));
    let away = format!("Location: {}/moved", elsewhere.url());
    let api = Api::start(move |request| match &*request.target {
        "/1" => Answer::new(302, &["Location: /moved"], ""),
        "/2" => Answer::new(302, &[&away], ""),
        _ => Answer::json("{}"),
    });
    let headers = vec![("X-Api-Key".into(), "hunter2\n".into())];
    let origin = OriginConfig { headers, ..origin(&api.url().replace("://", "://me:p%40ss@")) };
    let items = fetcher(&bare(origin, "/{id}"));
    assert_eq!(load(&items, &["1"]).await, ["{}"]);
    let moved = api.requests().remove(1);
    assert_eq!(
        (moved.header("x-api-key"), moved.header("authorization")),
        (Some("hunter2"), Some("Basic bWU6cEBzcw=="))
    );
    assert!(items.fetch(&["2"]).await.unwrap_err().message.contains("another host"));
    assert_eq!(elsewhere.count(), 0);
}

#[tokio::test]
async fn a_probe_fails_only_when_nothing_answers() {
    let api = Api::start(|_| Answer::new(404, &[], ""));
    fetcher(&bare(origin(&api.url()), "/{id}")).probe().await.unwrap();
    let closed = origin(&format!("http://127.0.0.1:{}", free_port()));
    assert_eq!(fetcher(&bare(closed, "/{id}")).probe().await.unwrap_err().fault, Fault::Unreachable);
}

#[tokio::test]
async fn a_private_ca_is_trusted_only_when_given() {
    let (certificates, port) = (Certificates::issue(), free_port());
    std::fs::write(certificates.path("7"), r#"{"id":7}"#).unwrap();
    let mut command = std::process::Command::new("openssl");
    command.args([
        "s_server",
        "-WWW",
        "-cert",
        "server.crt",
        "-key",
        "server.key",
        "-accept",
        &format!("127.0.0.1:{port}"),
    ]);
    let _server = Process::spawn(command.current_dir(certificates.path("")), certificates.path("log").as_ref());
    wait_until("the server to listen", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    let origin = origin(&format!("https://127.0.0.1:{port}"));
    let error = fetcher(&bare(origin.clone(), "/{id}")).fetch(&["7"]).await.unwrap_err();
    assert!(error.fault == Fault::Unreachable && error.message.contains("certificate"), "{error:?}");
    let trusting = OriginConfig { ca: std::fs::read(certificates.path("ca.crt")).ok(), ..origin };
    assert_eq!(load(&fetcher(&bare(trusting, "/{id}")), &["7"]).await, [r#"{"id":7}"#]);
}
