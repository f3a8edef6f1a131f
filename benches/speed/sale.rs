//! The evening before a sale: ids are added, and prices change at a cutover.

use std::time::Duration;

use crate::{
    rig::{QUERY, RUNS, Shop, at, id_lines, key, quantile, rest, seconds, wait_until_confirmed},
    support::{Engine, MockNacos, Project, Redis, now_ms, wait_until},
};

const SKUS: usize = 50_000;

fn print(what: &str, times: Vec<f64>) {
    println!("{what}: {:.2} s, and {:.2} s at worst", quantile(times.clone(), 0.5), quantile(times, 1.0));
}

pub fn evening() {
    let shop = Shop::new(Engine::Postgres, SKUS + 1);
    let config = |redis: &Redis, query: &str, more: &str| {
        format!(
            "{}\norigins:\n  shop: {{url: '{}'}}\ngroups:\n  product: {{key: 'product:detail:{{id}}', origin: shop, \
             query: \"{query}\", format: envelope, ttl: 30m, {more}}}",
            at(redis),
            shop.database.url()
        )
    };
    for source in ["a file", "Nacos (a mock, with the long poll)"] {
        let (mut one, mut many) = (Vec::new(), Vec::new());
        for _ in 0..RUNS {
            let (redis, nacos) = (Redis::start(), MockNacos::start("[]"));
            let remote = format!("nacos: {{url: '{}', data_id: hot}}", nacos.url());
            let list = if source == "a file" { "file: ids.txt" } else { &remote };
            let project = Project::new(&config(&redis, QUERY, &format!("lists: [{{{list}}}]")));
            project.write("ids.txt", "");
            let _service = project.run();
            for (times, listed) in [(&mut one, 1), (&mut many, SKUS + 1)] {
                rest();
                std::thread::sleep(Duration::from_millis(fastrand::u64(..200)));
                let ids = id_lines(0..listed);
                times.push(seconds(|| {
                    project.write("ids.txt", &ids);
                    nacos.publish(&ids);
                    wait_until("the ids", || {
                        redis.get(&key(listed - 1)).is_some() && redis.call::<usize>(&["DBSIZE"]) >= listed
                    });
                }));
            }
        }
        print(&format!("one id added to {source}"), one);
        print(&format!("50,000 ids added to {source}"), many);
    }

    let flip = |_| {
        let (redis, cutover) = (Redis::start(), now_ms() + 5000);
        let instant = chrono::DateTime::from_timestamp_millis(cutover).unwrap().to_rfc3339();
        let query =
            QUERY.replace("price", &format!("CASE WHEN now() >= '{instant}' THEN 1.11 ELSE price END AS price"));
        let project =
            Project::new(&config(&redis, &query, &format!("lists: [{{file: ids.txt}}], cutovers: ['{instant}']")));
        project.write("ids.txt", id_lines(0..SKUS));
        let service = project.run();
        wait_until_confirmed(&service, SKUS);
        let on_sale = || {
            let keys: Vec<String> = (0..SKUS).map(key).collect();
            let values: Vec<String> = redis::cmd("MGET").arg(keys).query(&mut redis.connect()).unwrap();
            values.iter().filter(|value| value.contains("\"price\":1.11")).count()
        };
        wait_until("the last moments", || now_ms() > cutover - 300);
        assert_eq!(on_sale(), 0, "a key held the new price early");
        let written = || service.metric("keepwarm_refreshes_total", &["written"]) as usize;
        let before = written();
        wait_until("the flip", || written() >= before + SKUS);
        let lag = (now_ms() - cutover) as f64 / 1e3;
        assert_eq!(on_sale(), SKUS);
        lag
    };
    print("50,000 keys hold the new price, and none did early", (0..RUNS).map(flip).collect());
}
