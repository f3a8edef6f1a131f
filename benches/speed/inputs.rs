//! Each command, on inputs that nothing was tuned to.

use crate::{
    rig::{
        FIRST_ID, KEYS, NO_BUDGET, QUERY, Shop, at, id_lines, idle_cpu, median, quantile, seconds, wait_until_confirmed,
    },
    support::{Answer, Api, Engine, Project, Redis},
};

fn time(project: &Project, args: &[&str]) -> f64 {
    median((0..3).map(|_| seconds(|| assert!(project.keepwarm(args).code < 2))))
}

fn commands(name: &str, project: &Project) {
    project.keepwarm(&["warm"]).expect(0);
    let commands: [&[&str]; 7] = [
        &["check"],
        &["check", "--connect"],
        &["status"],
        &["warm"],
        &["warm", "--force"],
        &["warm", "--dry-run"],
        &["warm", "--dry-run", "--diff"],
    ];
    let times: Vec<String> =
        commands.iter().map(|args| format!("{} {:.2}", args.join(" "), time(project, args))).collect();
    println!("{name}, in seconds: {}", times.join(", "));
}

pub fn wide() {
    let shop = Shop::new(Engine::Postgres, KEYS);
    let columns: Vec<String> = (0..20)
        .map(|n| format!("stock + {n} AS n{n}, price AS p{n}, now()::date + {n} AS d{n}, name AS t{n}"))
        .collect();
    shop.database.execute(&format!(
        "CREATE TABLE by_uuid AS SELECT md5(id::text)::uuid AS id, name, price, description FROM products;
         CREATE TABLE by_text AS SELECT 'SKU-' || md5(id::text) AS id, name, price, description FROM products;
         CREATE TABLE wide AS SELECT id, {} FROM products;
         CREATE INDEX ON by_uuid (id); CREATE INDEX ON by_text (id); CREATE INDEX ON wide (id); ANALYZE",
        columns.join(", ")
    ));
    let head = |redis: &Redis| {
        format!("{}\norigins:\n  shop: {{url: '{}', {NO_BUDGET}}}\ngroups:\n", at(redis), shop.database.url())
    };
    let group = |name: &str, query: &str, more: &str| {
        format!(
            "  {name}: {{key: '{name}:{{id}}', origin: shop, query: '{query}', format: envelope, ttl: 30m, {more}}}\n"
        )
    };

    let redis = Redis::start();
    commands(
        "10 keys",
        &Project::new(
            &(head(&redis) + &group("p", QUERY, &format!("ids: {:?}", Vec::from_iter(FIRST_ID..FIRST_ID + 10)))),
        ),
    );
    for (name, table) in
        [("100,000 keys", "products"), ("UUID ids", "by_uuid"), ("text ids", "by_text"), ("rows of 81 columns", "wide")]
    {
        let (redis, query) = (Redis::start(), format!("SELECT * FROM {table} WHERE id IN ({{ids}})"));
        let project = Project::new(&(head(&redis) + &group("p", &query, "lists: [{file: ids.txt}]")));
        project.write("ids.txt", shop.database.rows(&format!("SELECT id FROM {table}")).concat().join("\n"));
        commands(name, &project);
    }

    let redis = Redis::start();
    let hundred = |n: usize| {
        group(
            &format!("g{n}"),
            QUERY,
            &format!("ids: {:?}", Vec::from_iter(FIRST_ID + n * 100..FIRST_ID + n * 100 + 100)),
        )
    };
    let project = Project::new(&(head(&redis) + &(0..1000).map(hundred).collect::<String>()));
    commands("1,000 groups of 100", &project);
    let service = project.run();
    wait_until_confirmed(&service, KEYS);
    // For one round after a start the sweeps run at full pace.
    std::thread::sleep(std::time::Duration::from_secs(10));
    let (in_redis, own) = idle_cpu(&redis, &service);
    let page = |path| quantile((0..20).map(|_| seconds(|| drop(service.get(path))) * 1e3).collect(), 0.5);
    let (metrics, status) = (page("/metrics"), page("/api/status"));
    println!(
        "1,000 groups, idle: keepwarm {own:.1}% of a core, Redis {in_redis:.1}%; /metrics {metrics:.0} ms, /api/status {status:.0} ms"
    );
    drop(service);

    let redis = Redis::start();
    let list = |source: &str| Project::new(&(head(&redis) + &group("p", QUERY, &format!("lists: [{{{source}}}]"))));
    let csv: String =
        (0..10 * KEYS).map(|n| format!("Product {n};{};19,90\r\n", FIRST_ID + n * 7919 % (10 * KEYS))).collect();
    let mut book = rust_xlsxwriter::Workbook::new();
    let sheet = book.add_worksheet().write_row(0, 0, ["name", "sku"]).unwrap();
    for row in 1..=KEYS as u32 {
        sheet.write(row, 0, format!("Product {row}")).unwrap().write(row, 1, FIRST_ID as u32 + row).unwrap();
    }
    let array = format!("{:?}", Vec::from_iter(FIRST_ID..FIRST_ID + 10 * KEYS));
    for (name, source, bytes) in [
        ("1,000,000 lines", "file: ids.txt", id_lines(0..10 * KEYS).into_bytes()),
        ("a 1,000,000-row CSV", "file: ids.csv, column: sku", format!("name;sku;price\r\n{csv}").into()),
        ("a JSON array of 1,000,000", "file: ids.json", array.into()),
        (
            "a YAML array of 100,000",
            "file: ids.yaml",
            id_lines(0..KEYS).lines().map(|id| format!("- {id}\n")).collect::<String>().into(),
        ),
        ("a 100,000-row xlsx", "file: ids.xlsx, column: sku", book.save_to_buffer().unwrap()),
    ] {
        let project = list(source);
        project.write(source["file: ".len()..].split(',').next().unwrap(), bytes);
        project.keepwarm(&["check"]).expect(0);
        println!("check with {name}: {:.2} s", time(&project, &["check"]));
    }
    redis::cmd("SADD").arg("hot").arg(Vec::from_iter(FIRST_ID..FIRST_ID + KEYS)).exec(&mut redis.connect()).unwrap();
    let api = Api::start(|_| Answer::json(format!("{:?}", Vec::from_iter(FIRST_ID..FIRST_ID + KEYS))));
    for source in
        ["redis: {key: hot}", "sql: {origin: shop, query: SELECT id FROM products}", &format!("http: '{}'", api.url())]
    {
        let project = list(source);
        project.keepwarm(&["warm"]).expect(0);
        println!(
            "status with 100,000 ids from {}: {:.2} s",
            source.split(':').next().unwrap(),
            time(&project, &["status"])
        );
    }
}
