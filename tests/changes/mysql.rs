//! What is particular to MySQL and MariaDB.

use super::*;

#[test]
fn a_commit_that_waits_for_a_replica_is_loaded_once_it_is_visible() {
    for gtids in [&[][..], &["--loose-gtid-mode=ON", "--loose-enforce-gtid-consistency=ON"]] {
        let site = Site::with(Database::logging_changes(Engine::MySql, gtids));
        site.execute(match site.database.is_mariadb() {
            true if !gtids.is_empty() => return,
            true => "SET GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC",
            false => "INSTALL PLUGIN rpl_semi_sync_master SONAME 'semisync_master.so'",
        });
        site.execute("SET GLOBAL rpl_semi_sync_master_timeout = 2500; SET GLOBAL rpl_semi_sync_master_enabled = ON");
        let project = site.project(&[""]);
        let _service = follow(&project);
        let start = now_ms();
        site.rename(1, "late");
        assert!(now_ms() > start + 2000, "the commit did not wait");
        site.wait_for_value("product:1", "late");
    }
}

#[test]
fn the_advice_of_check_is_enough() {
    let mut site =
        Site::with(Database::start_with(Engine::MySql, &["--binlog-format=MIXED", "--binlog-row-image=MINIMAL"]));
    site.execute("CREATE USER reader@'127.0.0.1'; GRANT SELECT ON shop.* TO reader@'127.0.0.1'");
    let project = Project::new(&site.config(&format!("url: '{}', username: reader", site.database.url()), &[REVIEWS]));
    let ran = project.keepwarm(&["check", "--connect"]).expect(1);
    for words in [
        "log_bin is OFF",
        "binlog_format is MIXED",
        "binlog_row_image is MINIMAL",
        "REPLICATION CLIENT",
        "REPLICATION SLAVE",
    ] {
        assert_says(&ran.text(), words);
    }
    site.database.options.push("--log-bin=binlog".into());
    site.database.restart();
    advice(&ran).iter().for_each(|statement| site.execute(statement));
    project.keepwarm(&["check", "--connect"]).expect(0);
    let _service = follow(&project);
    site.execute("DELETE FROM reviews WHERE id = 12");
    site.wait_for_value("reviews:2", "[]");
}

#[test]
fn every_way_of_writing_is_followed() {
    let site = Site::on(Engine::MySql);
    site.execute("CREATE DATABASE other; CREATE TABLE other.products (id INT PRIMARY KEY)");
    let project = site.project(&[""]);
    let service = follow(&project);
    let gaps = service.metric("keepwarm_changes_gaps_total", &[]);
    let compression = if site.database.is_mariadb() { "DO 0" } else { "SET binlog_transaction_compression = ON" };
    for (number, (before, after)) in [
        ("SET binlog_row_image = MINIMAL", "DO 0"),
        ("FLUSH BINARY LOGS", "FLUSH BINARY LOGS"),
        ("SET GLOBAL binlog_checksum = NONE", "SET GLOBAL binlog_checksum = CRC32"),
        ("BEGIN; SAVEPOINT products", "COMMIT"),
        ("XA START 'x'", "XA END 'x'; XA PREPARE 'x'; DO SLEEP(0.5); XA COMMIT 'x'"),
        ("XA START 'y'", "XA END 'y'; XA COMMIT 'y' ONE PHASE"),
        (compression, "TRUNCATE other.products"),
        ("SET @long = REPEAT('x', 9000000); CREATE TABLE blobs (a LONGBLOB, b LONGBLOB); INSERT INTO blobs VALUES (@long, @long)", "DO 0"),
    ]
    .into_iter()
    .enumerate()
    {
        site.execute(&format!("{before}; UPDATE products SET name = 'way {number}' WHERE id = 1; {after}"));
        site.wait_for_value("product:1", &format!("way {number}"));
    }
    assert_eq!(service.metric("keepwarm_changes_gaps_total", &[]), gaps, "{}", service.log());

    site.execute("SET binlog_format = STATEMENT; UPDATE shop.products SET name = 'statement' WHERE id = 2");
    site.wait_for_value("product:2", "statement");
}

#[test]
fn a_binlog_that_is_thrown_away_is_a_gap() {
    let site = Site::on(Engine::MySql);
    let project = site.project(&[""]);
    let service = follow(&project);
    service.process.signal("STOP");
    site.database.end_change_readers();
    site.rename(1, "purged");
    site.execute(if site.database.is_mariadb() {
        "RESET MASTER"
    } else {
        "FLUSH BINARY LOGS; PURGE BINARY LOGS TO 'binlog.000002'"
    });
    service.process.signal("CONT");
    site.wait_for_value("product:1", "purged");
}
