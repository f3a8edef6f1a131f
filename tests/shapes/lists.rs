//! Ids with several parts, from each kind of list.

use super::{Music, PAGE, PRICE};
use crate::support::*;

fn workbook(rows: &[[&str; 3]]) -> Vec<u8> {
    let mut book = rust_xlsxwriter::Workbook::new();
    let sheet = book.add_worksheet();
    for (row, cells) in (0..).zip(rows) {
        for (column, cell) in (0..).zip(cells).filter(|(_, cell)| !cell.is_empty()) {
            match cell.parse::<f64>() {
                Ok(number) => sheet.write(row, column, number).unwrap(),
                Err(_) => sheet.write(row, column, *cell).unwrap(),
            };
        }
    }
    book.save_to_buffer().unwrap()
}

#[test]
fn every_source_gives_parts_as_text_or_as_columns() {
    let shop = Music::on(Database::sqlite());
    let api = Api::start(|_| Answer::json(r#"{"page": ["4:1"]}"#));
    shop.redis.call::<()>(&["SADD", "hot", "5:1"]);
    let sql = |query| format!("sql: {{origin: shop, query: \"{query}\"}}");
    let lists = [
        "file: a.txt".to_owned(),
        "file: b.csv, column: [genre, page]".into(),
        "file: c.xlsx, column: [genre, page]".into(),
        format!("http: '{}'", api.url()),
        "redis: {key: hot}".into(),
        sql("SELECT 1 AS page, 6 AS genre"),
        sql("SELECT 7, 1 UNION SELECT 70, NULL"),
        sql("SELECT '8:1'"),
        sql("SELECT 1 AS n, 0 AS page, 9 AS g") + ", column: [g, n]",
    ];
    let project = shop.project(&[("page", &format!("{PAGE}, lists: [{{{}}}]", lists.join("}, {")))]);
    project.write("a.txt", "1:1\r\n");
    project.write("b.csv", "\u{feff}Hot pages\r\nPage;Note;Genre\r\n1;x;2\r\n;;\r\n");
    project.write("c.xlsx", workbook(&[["page", "note", "genre"], ["", "none", ""], ["1", "", "3"]]));
    assert_eq!(project.keepwarm(&["warm"]).expect(0).stderr, "");
    let keys: Vec<String> = shop.cached("genre:*").iter().map(|held| held.split(' ').next().unwrap().into()).collect();
    assert_eq!(keys, (1..=9).map(|genre| format!("genre:{genre}:page:1")).collect::<Vec<_>>());
}

#[test]
fn a_list_that_gives_something_else_says_what_to_change() {
    let one_part = |key| format!("key: '{key}', query: 'SELECT id FROM tracks WHERE id IN ({{ids}})'");
    let (columns, text) = (", column: [genre, page]", |text: &str| text.as_bytes().to_vec());
    for (group, more, content, problem) in [
        (&*one_part("track:{id}"), "", text("track:1\ntrack:2\n"), "is a whole key; remove the prefix \"track:\""),
        (PRICE, "", text("price:1:DE\n"), "give only the id \"1\""),
        (PRICE, "", text("1:DE\n"), "must be the track alone"),
        (PAGE, "", text("1,1\n1,2\n"), "must be genre:page; in a table, set `column: [genre, page]`"),
        (PAGE, "", text("1:1\n1:2\n1:a b\n"), "has a part page that has more than letters"),
        (PAGE, columns, text("genre,page\n1,1\n2,\n"), "row 3: \"2:\" has nothing in column \"page\""),
        (PAGE, columns, text("genre,seite\n1,1\n"), "has no column \"page\""),
        (
            PAGE,
            columns,
            workbook(&[["genre", "page", ""], ["1", "1", ""], ["1", "1.5", ""]]),
            "row 3: \"1.5\" is neither",
        ),
    ] {
        let fields = format!("{group}, lists: [{{file: hot{more}}}]");
        let project =
            Project::new(&super::config("redis: {url: 'redis://127.0.0.1:1'}", "sqlite:db", &[("g", &fields)]));
        project.write("hot", content);
        let ran = project.keepwarm(&["check"]);
        assert_ne!(ran.code, 0);
        assert_says(&ran.stderr, problem);
    }
}
