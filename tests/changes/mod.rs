//! Following a database's changes, through the binary. Each `ttl` is long, so only a change explains a new value.

/// Declares a test on each of some databases, from a function that takes the engine.
macro_rules! on {
    ($engines:tt: $($test:ident),* $(,)?) => {$(on!(@one $test $engines);)*};
    (@one $test:ident [$($engine:ident),*]) => {
        #[allow(non_snake_case)]
        mod $test {$(
            #[test]
            fn $engine() {
                super::$test(crate::support::Engine::$engine);
            }
        )*}
    };
}

mod config;
mod database;
mod gaps;
mod ids;
mod mysql;
mod polling;
mod postgres;
mod replicas;
mod rows;

use std::time::Duration;

use crate::support::*;

const SCHEMA: &str = "
    CREATE TABLE products (id BIGINT PRIMARY KEY, name VARCHAR(40));
    CREATE TABLE reviews (id INT PRIMARY KEY, product_id BIGINT, body VARCHAR(40));
    INSERT INTO products VALUES (1, 'one'), (2, 'two'), (3, 'three'), (4, 'four'), (5, 'five');
    INSERT INTO reviews VALUES (10, 1, 'good'), (11, 1, 'fine'), (12, 2, 'poor')";

const DEFAULTS: &str = "{key: 'product:{id}', format: plain, origin: shop, ttl: 1h, confirm_after: 50ms, ids: [1, 2, 3], \
    query: 'SELECT id, name FROM products WHERE id IN ({ids})', value: {column: name}, changes: [{table: products}]}";
const REVIEWS: &str = "key: 'reviews:{id}', query: 'SELECT product_id, body FROM reviews WHERE product_id IN ({ids}) ORDER BY id', \
    id_column: product_id, value: rows, omit: product_id, changes: [{table: reviews}]";

/// Long enough for a load that should not happen to show.
const A_WHILE: Duration = Duration::from_millis(1200);

struct Site {
    database: Database,
    redis: Redis,
}

impl Site {
    /// With every prerequisite.
    fn on(engine: Engine) -> Self {
        let site = Self::with(Database::logging_changes(engine, &[]));
        if engine == Engine::Postgres {
            site.execute("ALTER TABLE reviews REPLICA IDENTITY FULL; CREATE PUBLICATION keepwarm FOR ALL TABLES");
        }
        site
    }

    fn with(database: Database) -> Self {
        database.execute(SCHEMA);
        Self { database, redis: Redis::start() }
    }

    #[track_caller]
    fn execute(&self, sql: &str) {
        self.database.execute(sql);
    }

    #[track_caller]
    fn rename(&self, id: u32, name: &str) {
        self.execute(&format!("UPDATE products SET name = '{name}' WHERE id = {id}"));
    }

    /// Each of `groups` has what sets it apart from the products, as the inside of a YAML flow map.
    fn config(&self, origin: &str, groups: &[&str]) -> String {
        let group = |(number, fields)| format!("  g{number}: {{<<: {DEFAULTS}, {fields}}}\n");
        let groups: String = groups.iter().enumerate().map(group).collect();
        format!("{}\norigins: {{shop: {{{origin}}}}}\ngroups:\n{groups}", self.redis.config())
    }

    fn project(&self, groups: &[&str]) -> Project {
        Project::new(&self.config(&format!("url: '{}'", self.database.url()), groups))
    }

    #[track_caller]
    fn wait_for_value(&self, key: &str, value: &str) {
        wait_until(&format!("{key} to be {value}"), || self.redis.get(key).as_deref() == Some(value));
    }

    #[track_caller]
    fn wait_for_no_key(&self, key: &str) {
        wait_until(&format!("{key} to go"), || self.redis.get(key).is_none());
    }
}

/// Starts a service, and waits until it follows and has nothing left to load.
fn follow(project: &Project) -> Service {
    let service = project.run();
    wait_until_following(&service);
    service
}

#[track_caller]
fn wait_until_following(service: &Service) {
    wait_until("the changes to be followed", || {
        let page = service.get("/metrics").1;
        let mut series = page.lines().filter(|line| line.starts_with("keepwarm_changes_up{")).peekable();
        series.peek().is_some() && series.all(|line| line.ends_with(" 1"))
    });
    wait_until_idle(service);
}

#[track_caller]
fn wait_until_idle(service: &Service) {
    let mut calm_since = (now_ms(), usize::MAX);
    wait_until("the loads to end", || {
        let gauges = ["changes_lag_seconds", "unconfirmed_keys", "unknown_keys", "backlog_keys"];
        if gauges.iter().any(|name| service.metric(&format!("keepwarm_{name}"), &[]) > 0.0)
            || loads(service) != calm_since.1
        {
            calm_since = (now_ms(), loads(service));
        }
        now_ms() > calm_since.0 + 300
    });
}

fn loads(service: &Service) -> usize {
    ["written", "not_found", "changed", "failed"].map(|outcome| service.refreshes(outcome)).iter().sum()
}

#[track_caller]
fn wait_for_problem(service: &Service, words: &str) {
    wait_until(&format!("the page to say {words:?}"), || service.get("/api/status").1.contains(words));
}

/// The statements that `check --connect` advises, in its order.
fn advice(ran: &Ran) -> Vec<String> {
    ran.text().split("run `").skip(1).map(|rest| rest.split_once(";`").unwrap().0.into()).collect()
}
