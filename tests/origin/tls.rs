//! TLS to a database, by way of the binary, since the system's authorities come from its environment.

use crate::support::{Certificates, Database, Engine, Project, Ran, Redis, assert_says};

/// `check --connect` on a machine that trusts `system`. `fields` are the origin's.
fn connect(redis: &Redis, system: &Certificates, fields: &str) -> Ran {
    let project = Project::new(&format!(
        "redis: {{url: {:?}}}\norigins: {{db: {{{fields}}}}}\n\
         groups: {{one: {{key: one, format: plain, origin: db, query: SELECT 1 AS n, ttl: 1m}}}}",
        redis.url()
    ));
    let mut command = project.command(&["check", "--connect"]);
    let output = command.env("SSL_CERT_FILE", system.path("ca.crt")).env("HOME", project.path("")).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

#[track_caller]
fn refused(ran: Ran, words: &str) {
    assert_ne!(ran.code, 0, "{}", ran.text());
    assert_says(&ran.text(), words);
}

#[test]
fn ca_requires_tls_and_trusts_that_authority_alone() {
    let (redis, ours, public) = (Redis::start(), Certificates::issue(), Certificates::issue());
    for (engine, unnamed) in [(Engine::Postgres, "?sslmode=verify-ca"), (Engine::MySql, "?ssl-mode=verify_ca")] {
        let mut db = Database::start(engine);
        let (url, ca) = (db.url(), ours.path("ca.crt"));
        let by_name = url.replace("127.0.0.1", "localhost");
        let check = |url: &str| connect(&redis, &public, &format!("url: {url:?}, ca: {ca:?}"));
        refused(check(&url), "cannot connect");
        db.restart_with_tls(&public);
        refused(check(&url), "certificate");
        refused(check(&format!("{url}{unnamed}")), "certificate");
        db.restart_with_tls(&ours);
        check(&url).expect(0);
        refused(check(&by_name), "not valid for name");
        check(&format!("{by_name}{unnamed}")).expect(0);
    }
}

#[test]
fn a_password_and_a_client_certificate_pass_with_ca() {
    let (redis, ours, mut db) = (Redis::start(), Certificates::issue(), Database::mysql());
    db.execute(
        "CREATE USER reader@'127.0.0.1' IDENTIFIED BY 'p@ss' REQUIRE SSL; GRANT SELECT ON shop.* TO reader@'127.0.0.1'",
    );
    db.restart_with_tls(&ours);
    let [ca, cert, key] = ["ca.crt", "client.crt", "client.key"].map(|name| ours.path(name));
    let check = |login: &str, parameters: &str| {
        connect(&redis, &ours, &format!("url: '{}{parameters}', ca: {ca:?}", db.url().replace("root", login)))
    };
    check("reader:p%40ss", "").expect(0);
    refused(check("reader:wrong", ""), "Access denied");
    refused(check("reader:p%40ss", &format!("?ssl-cert={cert}&ssl-key={key}.gone")), "cannot read");
}

#[test]
fn libpqs_parameters_mean_what_they_mean_in_libpq() {
    let (redis, ours, public) = (Redis::start(), Certificates::issue(), Certificates::issue());
    let mut db = Database::postgres();
    let (url, ca) = (db.url(), ours.path("ca.crt"));
    let check = |parameters: &str| connect(&redis, &public, &format!("url: '{url}?{parameters}'"));
    for strict in ["ssl=true", "requiressl=1", "sslrootcert=system"] {
        refused(check(strict), "does not support TLS");
    }
    let rules = "hostssl all all all trust\n";
    std::fs::write(db.dir.path().join("data/pg_hba.conf"), rules).unwrap();
    db.restart_with_tls(&public);
    for accepted in ["sslmode=allow", "sslmode=require", "sslmode=verify-full", "sslrootcert=system"] {
        check(accepted).expect(0);
    }
    refused(check("sslmode=disable"), "pg_hba.conf");
    for mode in ["require", "verify-ca", "verify-full"] {
        refused(check(&format!("sslmode={mode}&sslrootcert={ca}")), "certificate");
    }
    db.restart_with_tls(&ours);
    check(&format!("sslmode=require&sslrootcert={ca}")).expect(0);
    refused(check("sslmode=verify-full"), "certificate");
}

#[test]
fn a_tls_setting_that_would_not_be_followed_is_an_error() {
    let ours = Certificates::issue();
    let ca = format!(", ca: {:?}", ours.path("ca.crt"));
    for (url, more, words) in [
        ("mysql://127.0.0.1/shop?requireSSL=true", "", "requireSSL"),
        ("mysql://127.0.0.1/shop?tls=true", "", "ssl-mode"),
        ("mysql://127.0.0.1/shop?ssl-mode=verify-full", "", "verify_identity"),
        ("mysql://127.0.0.1/shop?ssl-mode=disabled", &ca, "ca needs TLS"),
        ("postgres://127.0.0.1/shop?sslmode=disable", &ca, "ca needs TLS"),
        ("postgres://127.0.0.1/shop?sslMode=require", "", "sslMode"),
        ("postgres://127.0.0.1/shop?channel_binding=require", "", "channel_binding"),
        ("postgres://127.0.0.1/shop?sslpassword:hunter2", "", "sslpassword"),
        ("postgres://127.0.0.1/shop?sslmode=verify-ca", "", "set ca"),
    ] {
        let project = Project::new(&format!(
            "redis: {{url: 'redis://127.0.0.1'}}\norigins: {{db: {{url: '{url}'{more}}}}}\n\
             groups: {{one: {{key: one, format: plain, origin: db, query: SELECT 1, ttl: 1m}}}}"
        ));
        let ran = project.keepwarm(&["check"]);
        assert!(!ran.text().contains("hunter2"), "{}", ran.text());
        refused(ran, words);
    }
}
