use keepwarm::daemon::{
    config::IdPattern,
    lists::document::{self, Selection},
};
use proptest::prelude::*;

use super::{assert_says, clean, joined, parse};

const EXACT: &str = "42 007 9223372036854775807";

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
}

#[test]
fn every_form_of_list_gives_the_same_exact_ids() {
    for text in [
        "42\n007\n9223372036854775807\n",
        "42\r007\r9223372036854775807",
        "\u{feff}# hot\r\n 42 # kettle\r\n\r\n007\u{a0}\r\n42\r\n9223372036854775807\u{200b}",
        "42, 007,9223372036854775807,",
        "42,007,\n9223372036854775807,42,\n",
        "\"42\";'007'\t9223372036854775807，42",
        r#"[42, "007", 9223372036854775807]"#,
        "[42, 007, 9223372036854775807,]",
        "---\n- 42\n- 007 # agent\n- '9223372036854775807'\n",
        r#"{"shop": [{"a": 1}], "product": [42, "007", 9223372036854775807]}"#,
        "# sale\nshop: &a [42, 007, 9223372036854775807]\nproduct: *a\n",
        "product: # hot\r\n  - 42\r\n  - 007\r\n  - 9223372036854775807\r\n",
    ] {
        assert_eq!(clean(parse(text, None, None)), EXACT, "{text:?}");
        assert_eq!(clean(parse(utf16(text.trim_start_matches('\u{feff}'), u16::to_be_bytes), None, None)), EXACT);
    }
}

#[test]
fn numbers_are_taken_as_they_are_written() {
    assert_eq!(
        clean(parse("[19.90, 123456789012345678901234567890]", None, None)),
        "19.90 123456789012345678901234567890"
    );
    assert_eq!(clean(parse("- 0x1F\n- true\n- 19.90\n", None, None)), "0x1F true 19.90");
}

#[test]
fn a_table_as_people_save_it_gives_the_same_exact_ids() {
    for text in [
        "sku\n42\n007\n9223372036854775807",
        "\u{feff}name,sku\r\n\"Kettle, \"\"red\"\"\r\nsku\",42\r\nx,007\r\n,\r\n\r\nx,42\r\nx,9223372036854775807\r\n",
        "Sale, final\n\nprice; SKU ;name\n19,90;42;a,b,c\n1,00; 007 ;x\n2,00;9223372036854775807;x\n",
        "sep=;\nsku;\n42;red\n007;\n9223372036854775807;\n",
        "SKU\nname\tSku\nx\t42\nx\t=\"007\"\nname\tSku\nno id yet\t\nx\t9223372036854775807\n",
        "sku,price\n-,EUR\n42,1\n007,1\n9223372036854775807,1\nTotal: ,3\n",
        "<Draft>\rsku|name\r42|x\r007|x\r9223372036854775807|x\r",
        "sku,name\n42\n007,Kettle, red\n9223372036854775807",
    ] {
        assert_eq!(clean(parse(text, Some("sku"), None)), EXACT, "{text:?}");
        assert_eq!(
            clean(parse(utf16(text.trim_start_matches('\u{feff}'), u16::to_le_bytes), Some("sku"), None)),
            EXACT
        );
    }
}

#[test]
fn another_encoding_works_only_while_the_ids_are_ascii() {
    let gbk = |text| encoding_rs::GBK.encode(text).0.into_owned();
    assert_eq!(clean(parse(gbk("名称,sku\n水壶,42\n"), Some("sku"), None)), "42");
    assert_says(
        &parse(gbk("名称,sku\n水壶,42\n水壶,甲1\n"), Some("sku"), None).unwrap_err(),
        "row 3: the id is not UTF-8",
    );
    assert_says(&parse(gbk("名称,货号\n水壶,42\n"), Some("货号"), None).unwrap_err(), "CSV UTF-8");
    assert_eq!(clean(parse("名称,货号\n水壶,甲1\n", Some("货号"), None)), "甲1");
}

#[test]
fn only_a_document_that_says_so_is_an_empty_list() {
    for text in ["", " \r\n", "\u{feff}", "[]", "[ ]", "# none\n", "product: []", r#"{"product":[]}"#] {
        assert_eq!(clean(parse(text, None, None)), "", "{text:?}");
    }
    for text in ["", "[]\n", "sku,name\n", "sku,name\n,\n"] {
        assert_eq!(clean(parse(text, Some("sku"), None)), "", "{text:?}");
    }
}

#[test]
fn bad_ids_are_skipped_and_reported_by_row() {
    let listing =
        parse("Sale\r\nsku,name\r\n1,a\r\n\r\n1.23457E+18,b\r\n2,c\r\nuser:7,d\r\n", Some("sku"), None).unwrap();
    assert_eq!((joined(&listing.ids).as_str(), listing.bad_ids), ("1 2", 2));
    assert_says(&listing.bad_id_samples[0], "row 5: \"1.23457E+18\" is a number that a spreadsheet has rounded");
    assert_says(&listing.bad_id_samples[1], "row 7: \"user:7\"");

    for (text, column, sample) in [
        ("5\n1,23457E+18\n6\n", None, "line 2: \"1,23457E+18\" is a number that"),
        ("5\n#N/A\n6\n", None, "line 2: \"#N/A\""),
        ("SKU\n5\n6\n", None, "line 1: \"SKU\" looks like a header; set `column`"),
        ("name,sku\nx,5\nx,6\nTotal,11\n", Some("sku"), "row 4: \"11\" is in a row of totals"),
        ("sku\n5\n6\n\"100,001\"\n", Some("sku"), "row 4: \"100,001\" has thousands separators"),
        ("[5, null, 6]", None, "item 2: \"null\""),
        ("[5, 1.23457e+18, 6]", None, "item 2"),
        ("- 5\n- 6\n- ", None, "item 3"),
        ("name,sku\nx,5\nKettle, red,7\nx,6\n", Some("sku"), "row 3: \"red\" is in a row with more cells"),
    ] {
        let listing = parse(text, column, None).unwrap();
        assert_eq!((joined(&listing.ids).as_str(), listing.bad_ids), ("5 6", 1), "{text:?}");
        assert_says(&listing.bad_id_samples[0], sample);
    }
}

#[test]
fn a_document_that_cannot_be_trusted_is_refused_whole() {
    let deep = "[".repeat(1_000_000);
    for (text, column, reason) in [
        ("<!DOCTYPE html>\n<p>\n502\n</p>", None, "HTML"),
        ("<html>502</html>", Some("sku"), "HTML"),
        ("[1, 2, 3", None, "cut off"),
        ("{\"product\": [1, 2], \"shop\": [\"a", None, "cut off"),
        ("product: [1, 2", None, "not a valid JSON or YAML list"),
        ("product:\n", None, "write [] for an empty list"),
        ("product: 1, 2", None, "where its array should be"),
        ("product: [1]\nproduct: [2]", None, "twice"),
        (r#"{"code": 500}"#, None, "no key \"product\", only \"code\""),
        ("Error: no connection", None, "no key \"product\""),
        ("Service Unavailable", None, "1 of 1 entries are bad ids"),
        ("1\n1.2E+18\n1.3E+18\n", None, "2 of 3 entries are bad ids"),
        ("sku,name\n1,Kettle\n", None, "set `column`"),
        ("1;Kettle\n2;Toaster\n", None, "set `column`"),
        ("1\n2\n\0\0\0", None, "not text"),
        (&deep, None, "64 deep"),
        ("id,name\n1,Kettle\n", Some("sku"), "which seem to be \"id\", \"name\""),
        ("sku,SKU\n1,2\n", Some("sku"), "more than one column"),
        ("sku,name\n,Kettle\n", Some("sku"), "is empty in all of them"),
        ("sku,name\n1,a\n2,\"b\n3,c\n", Some("sku"), "row 3: a quote is never closed"),
        ("sku,name\n1001,a\n10", Some("sku"), "row 3: the file is cut off"),
    ] {
        assert_says(&parse(text, column, None).expect_err(text), reason);
    }
    assert_says(&parse(&utf16("1\n22", u16::to_le_bytes)[..9], None, None).unwrap_err(), "cut off");
}

#[test]
fn the_limits_of_size_are_enforced() {
    assert_says(&parse(vec![0; document::LARGEST + 1], None, None).unwrap_err(), "larger than 128 MiB");
    assert_says(&parse("7".repeat(70_000), None, None).unwrap_err(), "longer than 64 KiB");
    assert_says(&parse("1\n".repeat(5_000_001), None, None).unwrap_err(), "more than 5000000 entries");
    assert_says(&parse(format!("- 1\n#{}", " ".repeat(17 << 20)), None, None).unwrap_err(), "at most 16 MiB");
}

#[test]
fn id_pattern_lets_an_id_hold_what_would_otherwise_split_it() {
    let pattern = &IdPattern::new("[#a-z;:0-9]+").unwrap();
    let selection = Selection { group: "tag", columns: &[], sheet: None, pattern };
    assert_eq!(clean(document::parse(b"# tags\n#a\nb;1\nc:1\n", selection)), "#a b;1 c:1");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_gives_only_valid_ids_or_a_reason(text in "([\\[\\]{}\",;:#'= \t\r\n*&é1-]|sku|product){0,40}") {
        for column in [None, Some("sku")] {
            match parse(&text, column, None) {
                Ok(listing) => prop_assert!(listing.ids.iter().all(|id| IdPattern::default().check(id).is_ok())),
                Err(reason) => prop_assert!(!reason.is_empty()),
            }
        }
    }

    #[test]
    fn the_other_columns_never_change_the_ids(
        rows in prop::collection::vec(("[0-9]{1,19}", "[a-c\",;\t\n|é ]{0,8}"), 1..20),
        delimiter in prop::sample::select(&b",;\t"[..]),
    ) {
        let mut table = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        table.write_record(["name", "sku"]).unwrap();
        rows.iter().for_each(|(id, name)| table.write_record([name, id]).unwrap());
        let expected = joined(&rows.iter().map(|(id, _)| id).collect());
        prop_assert_eq!(clean(parse(table.into_inner().unwrap(), Some("sku"), None)), expected);
    }

    #[test]
    fn json_that_is_cut_anywhere_is_refused(ids in prop::collection::vec(any::<u64>(), 0..9), cut in 0.0..1.0) {
        let text = serde_json::json!({"product": ids}).to_string();
        let end = 1 + ((text.len() - 1) as f64 * cut) as usize;
        prop_assert!(parse(&text[..end], None, None).is_err());
    }
}
