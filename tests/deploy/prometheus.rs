//! A real Prometheus that scrapes two replicas of one shard, and one of another.

use std::{collections::BTreeSet, fs::File, net::TcpStream, process::Command, time::Duration};

use serde_json::{Value, json};

use super::{ALERTS, promtool};
use crate::support::{Database, Process, Project, Redis, Service, Shop, free_port, http_get, now_ms, wait_until};

struct Prometheus {
    port: u16,
    _process: Process,
}

impl Prometheus {
    /// With the shipped rules, in which each minute is cut to two seconds.
    fn start(project: &Project, replicas: &[Service]) -> Self {
        let minutes = regex::Regex::new(r"(for: |\[)(\d+)m").unwrap();
        let shorter = |found: &regex::Captures<'_>| format!("{}{}s", &found[1], 2 * found[2].parse::<u32>().unwrap());
        project.write("alerts.yml", &*minutes.replace_all(ALERTS, shorter));
        let targets: Vec<String> = replicas.iter().map(|replica| format!("127.0.0.1:{}", replica.port)).collect();
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["alerts.yml"],
            "scrape_configs": [{"job_name": "cache", "static_configs": [{"targets": targets}]}],
        });
        project.write("prometheus.yml", config.to_string());
        let (port, mut command) = (free_port(), Command::new("prometheus"));
        command.current_dir(&project.dir).args(["--config.file=prometheus.yml", "--storage.tsdb.path=series"]);
        command.arg(format!("--web.listen-address=127.0.0.1:{port}"));
        let process = Process::spawn(&mut command, &project.path("prometheus.log"));
        wait_until("Prometheus", || {
            TcpStream::connect(("127.0.0.1", port)).is_ok() && http_get(port, "/-/ready").0 == 200
        });
        Self { port, _process: process }
    }

    /// Takes a query as the dashboard has it, with every variable at "All".
    fn query(&self, query: &str) -> Vec<Value> {
        std::thread::sleep(Duration::from_millis(30));
        let query = query.replace("$__rate_interval", "30s");
        let query =
            ["$job", "$namespace", "$group", "$origin"].iter().fold(query, |query, name| query.replace(name, ".*"));
        let encoded: String = url::form_urlencoded::byte_serialize(query.as_bytes()).collect();
        let (code, body) = http_get(self.port, &format!("/api/v1/query?query={encoded}"));
        assert_eq!(code, 200, "{query}: {body}");
        serde_json::from_str::<Value>(&body).unwrap()["data"]["result"].as_array().unwrap().clone()
    }

    fn firing(&self) -> BTreeSet<String> {
        let alerts = self.query(r#"ALERTS{alertstate="firing"}"#);
        alerts.iter().map(|alert| alert["metric"]["alertname"].as_str().unwrap().into()).collect()
    }
}

#[test]
fn the_dashboard_counts_each_key_once_and_a_stopped_origin_fires_its_alerts_and_no_others() {
    let (redis, mut database) = (Redis::start(), Database::postgres());
    database.execute("CREATE TABLE products AS SELECT generate_series(1, 100) AS id, now() AS at");
    let source = "format: envelope, origin: shop, query: 'SELECT id FROM products WHERE id IN ({ids})', ttl: 6s";
    let project = Project::new(&format!(
        "redis: {{url: '{}'}}\ntimezone: UTC\norigins: {{shop: {{url: '{}'}}}}\ngroups:
  product: {{key: 'product:{{id}}', {source}, lists: [{{file: hot.txt}}]}}
  price: {{key: 'price:{{id}}', {source}, ids: [1, 2, 3, 4], changes: [{{query: 'SELECT id FROM products WHERE at >= {{since}}'}}], cutovers: '*/5 * * * * *', bloom: {{query: SELECT id FROM products}}}}",
        redis.url(),
        database.url()
    ));
    project.write("hot.txt", (1..=100).map(|id| format!("{id}\n")).collect::<String>());
    let replicas = ["0/2", "0/2", "1/2"].map(|shard| project.run_with(&["--shard", shard]));
    let prometheus = Prometheus::start(&project, &replicas);

    let dashboard: Value = serde_json::from_str(include_str!("../../deploy/monitoring/dashboard.json")).unwrap();
    let known = [("Warm", "1"), ("Listed keys", "104"), ("Replicas that reach Redis", "3"), ("Failing lists", "0")];
    for panel in dashboard["panels"].as_array().unwrap() {
        let wanted = known.iter().find(|(title, _)| panel["title"] == *title).map(|(_, value)| *value);
        for target in panel["targets"].as_array().unwrap() {
            wait_until(&format!("data in {}", panel["title"]), || {
                let series = prometheus.query(target["expr"].as_str().unwrap());
                let value = series.first().and_then(|series| series["value"][1].as_str());
                value.is_some_and(|value| value != "NaN" && wanted.is_none_or(|wanted| value == wanted))
            });
        }
    }

    let (_, page) = replicas[0].get("/metrics");
    project.write("metrics.txt", &page);
    promtool(|command| command.args(["check", "metrics"]).stdin(File::open(project.path("metrics.txt")).unwrap()));
    let names: BTreeSet<&str> =
        page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect();
    for name in &names {
        assert!(
            include_str!("../../docs/monitoring.md").contains(&format!("| `{name}` |")),
            "{name} is not in the docs"
        );
    }
    for name in regex::Regex::new(r"keepwarm_\w+").unwrap().find_iter(ALERTS) {
        assert!(names.contains(name.as_str()), "an alert uses {}, which is not a metric", name.as_str());
    }

    wait_until("no alerts", || prometheus.firing().is_empty());
    database.stop();
    let expected = ["KeepwarmChangesDown", "KeepwarmKeysCold", "KeepwarmOriginFailing"].map(String::from).into();
    wait_until("the origin's alerts", || prometheus.firing() == expected);
    wait_until("each cold key to count once", || {
        let expression = ALERTS.split("expr: |").nth(1).unwrap().split("for:").next().unwrap();
        prometheus.query(&format!("sum({expression})")).first().is_some_and(|cold| cold["value"][1] == "104")
    });
    database.restart();
    wait_until("the alerts to end", || prometheus.firing().is_empty());
}

#[test]
fn a_coming_list_that_is_not_ready_and_a_bad_id_fire_their_own_alerts_and_not_the_origins() {
    let (redis, shop) = (Redis::start(), Shop::with_items(10));
    let tomorrow = chrono::DateTime::from_timestamp_millis(now_ms() + 86_400_000).unwrap().to_rfc3339();
    let sale = format!(
        "query: 'SELECT id FROM nowhere WHERE id IN ({{ids}})', lists: [{{file: sale.txt, from: '{tomorrow}'}}]"
    );
    let bad_row = "query: 'SELECT id, 1 / (id - 3) AS x FROM items WHERE id IN ({ids})'";
    let project = shop.config(&redis.config()).group("sale", [0; 0], &sale).group("item", 1..=10, bad_row).project();
    project.write("sale.txt", "1\n2\n");
    let replicas = [project.run()];
    let prometheus = Prometheus::start(&project, &replicas);
    let expected = ["KeepwarmIdsFailing", "KeepwarmKeysCold", "KeepwarmListNotReady"].map(String::from).into();
    wait_until("their alerts", || prometheus.firing() == expected);
}
