//! Small or cheap documents that would take gigabytes, or for ever, to read.

use std::io::{Cursor, Write};

use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

use crate::support::{Answer, Api, Project, Redis, Service, assert_says, wait_until};

fn config(redis: &Redis, list: &str) -> String {
    let group = format!("key: 'p:{{id}}', mode: extend, ttl: 1h, max_stale: 1h, lists: [{{{list}}}]");
    format!("{}\ngroups:\n  p: &p {{{group}}}\n", redis.config())
}

/// Waits for the refusal. The service must still have its two ids, and have stayed under 512 MiB.
#[track_caller]
fn assert_refused(service: &Service, words: &str) {
    wait_until(words, || {
        // Only Linux tells.
        let status = std::fs::read_to_string(format!("/proc/{}/status", service.process.id())).unwrap_or_default();
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
        assert!(peak.unwrap_or(0) < 512 << 10, "{words}: {peak:?} kB");
        service.log().contains(words)
    });
    service.wait_for_keys("missing", 2);
}

/// A workbook with one part replaced by `piece`, repeated between `start` and `end`.
fn workbook(part: &str, (start, piece, end): (&str, &str, &str), megabytes: usize) -> Vec<u8> {
    let mut book = rust_xlsxwriter::Workbook::new();
    book.add_worksheet().write_column(0, 0, ["sku", "1"]).unwrap();
    let mut plain = ZipArchive::new(Cursor::new(book.save_to_buffer().unwrap())).unwrap();
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..plain.len() {
        let other = plain.by_index(index).unwrap();
        if other.name_raw() != part.as_bytes() {
            zip.raw_copy_file(other).unwrap();
        }
    }
    zip.start_file(part, SimpleFileOptions::default().compression_level(Some(1))).unwrap();
    let megabyte = piece.repeat((1 << 20) / piece.len());
    let pieces = [start].into_iter().chain(std::iter::repeat_n(&*megabyte, megabytes)).chain([end]);
    pieces.for_each(|piece| zip.write_all(piece.as_bytes()).unwrap());
    zip.finish().unwrap().into_inner()
}

#[test]
fn a_yaml_list_that_would_fill_the_memory_is_refused() {
    let (redis, api) = (Redis::start(), Api::start(|_| Answer::json("[1, 2]")));
    let project = Project::new(&config(&redis, &format!("http: '{}', every: 100ms", api.url())));
    let service = project.run();
    service.wait_for_keys("missing", 2);
    for (document, words) in [
        (format!("{}1", "- ".repeat(1_000_000)), "nested more than 64 deep"),
        (format!("p: [{}]", "a,".repeat(7_000_000)), "more than 2000000 YAML values"),
        (format!("a: &a {}\np: [{}]", "x".repeat(60_000), "*a,".repeat(1_000_000)), "with its aliases"),
    ] {
        api.always(Answer::json(document));
        assert_refused(&service, words);
    }
}

#[test]
fn a_table_that_would_fill_the_memory_is_refused() {
    let redis = Redis::start();
    let project = Project::new(&config(&redis, "file: ids, column: sku"));
    let (sheet, strings) = ("xl/worksheets/sheet1.xml", "xl/sharedStrings.xml");
    let cell = "<worksheet><sheetData><row><c t=\"inlineStr\"><is><t>";
    let documents: [(&dyn Fn() -> Vec<u8>, &str); 5] = [
        (&|| format!("sku{}\n1\n", ",".repeat(120 << 20)).into(), "row 1: a row is longer than 4 MiB"),
        (&|| vec![0xe9; 120 << 20], "too large to convert"),
        (&|| workbook(sheet, (cell, "x", "</t></is></c></row></sheetData></worksheet>"), 500), "a cell of more than"),
        (&|| workbook(strings, ("<sst><si>", "<r><t>x</t></r>", "</si></sst>"), 100), "a cell of more than"),
        (&|| workbook("xl/styles.xml", ("<styleSheet><cellXfs>", "<xf/>", "</cellXfs></styleSheet>"), 30), "styles"),
    ];
    for (document, words) in documents {
        project.write("ids", "sku\n1\n2\n");
        let service = project.run();
        service.wait_for_keys("missing", 2);
        project.write("ids", document());
        assert_refused(&service, words);
    }
}

#[test]
fn a_config_that_would_fill_the_memory_or_hang_is_refused() {
    let redis = Redis::start();
    let good = config(&redis, "file: ids");
    let project = Project::new(&good);
    project.write("ids", "1\n2\n");
    let service = project.run();
    let ids = (0..100_000).map(|id| id.to_string()).collect::<Vec<_>>().join(",");
    let merged: String = (0..2000).map(|n| format!("  g{n}: {{<<: *big, key: 'g{n}:{{id}}'}}\n")).collect();
    for (more, words) in [
        (format!("  q: {}", "[".repeat(1 << 20)), "hotkeys.yaml:4: is nested more than 64 deep"),
        (format!("  big: &big {{<<: *p, key: 'b:{{id}}', ids: [{ids}]}}\n{merged}"), "with its aliases and merge keys"),
        ("  q: &q {<<: *q}".into(), "uses it inside itself"),
    ] {
        project.configure(&format!("{good}{more}"));
        assert_refused(&service, words);
        assert_says(&project.keepwarm(&["check"]).expect(2).stderr, words);
    }
}
