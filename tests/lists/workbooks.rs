use rust_xlsxwriter::{Format, Workbook};

use super::{assert_says, clean, joined, parse};

/// A sheet for each name, with its cells down the first column.
fn workbook(sheets: &[(&str, &[&str])]) -> Vec<u8> {
    let mut book = Workbook::new();
    for (name, cells) in sheets {
        let sheet = book.add_worksheet().set_name(*name).unwrap().set_hidden(*name == "Hidden");
        sheet.write_column(0, 0, cells.iter().copied()).unwrap();
    }
    book.save_to_buffer().unwrap()
}

#[test]
fn cells_give_the_ids_that_the_sheet_shows() {
    let mut book = Workbook::new();
    let sheet = book.add_worksheet();
    sheet.write(0, 1, "SKU").unwrap().write_row(2, 1, ["name", " Sku "]).unwrap();
    sheet.write(3, 2, 100_001).unwrap().write(5, 2, "9223372036854775807").unwrap();
    sheet.write_with_format(6, 2, 7, &Format::new().set_num_format("000")).unwrap();
    sheet.write(7, 2, 999_999_999_999_999.0).unwrap();
    sheet.write(8, 2, 1.234_567_890_123_456_8e18).unwrap().write(9, 2, 1.5).unwrap();
    sheet.write_with_format(10, 2, 45_000, &Format::new().set_num_format("d-mmm")).unwrap();
    sheet.write(11, 1, "Total").unwrap().write(11, 2, 100_008).unwrap();
    let listing = parse(book.save_to_buffer().unwrap(), Some("sku"), None).unwrap();
    assert_eq!(joined(&listing.ids), "007 100001 999999999999999 9223372036854775807");
    assert_eq!(listing.bad_ids, 4);
    assert_says(&listing.bad_id_samples[0], "row 9: \"1.2345678901234568E18\" has more than the 15 digits");
    assert_says(&listing.bad_id_samples[2], "row 11: \"a date or time\"");
}

#[test]
fn the_sheet_is_never_guessed() {
    let one = workbook(&[("Notes", &["read me"]), ("Sale", &["sku", "1"]), ("Hidden", &["sku", "9"])]);
    assert_eq!(clean(parse(&one, Some("sku"), None)), "1");
    assert_says(&parse(&one, Some("sku"), Some("Sales")).unwrap_err(), "one of \"Notes\", \"Sale\"");
    assert_says(&parse(&one, Some("sku"), Some("Notes")).unwrap_err(), "no column \"sku\"");

    let two = workbook(&[("Day 1", &["sku", "1"]), ("Day 2", &["sku", "2"])]);
    assert_says(&parse(&two, Some("sku"), None).unwrap_err(), "set `sheet` to one of \"Day 1\", \"Day 2\"");
    assert_eq!(clean(parse(&two, Some("sku"), Some("day 2"))), "2");
}

#[test]
fn a_lone_column_needs_no_header() {
    assert_eq!(clean(parse(workbook(&[("Sale", &["1", "007"])]), None, None)), "1 007");
    let mut book = Workbook::new();
    book.add_worksheet().write_row(0, 0, ["1", "Kettle"]).unwrap();
    assert_says(&parse(book.save_to_buffer().unwrap(), None, None).unwrap_err(), "set `column`");
}

#[test]
fn a_workbook_that_is_cut_off_or_unzips_too_far_is_refused() {
    let mut bytes = workbook(&[("Sale", &["sku", "1"])]);
    for end in (4..bytes.len()).step_by(97) {
        assert_says(&parse(&bytes[..end], Some("sku"), None).unwrap_err(), "cut off");
    }
    // The unzipped size stands 24 bytes into a part's entry in the zip's directory.
    let entry = bytes.windows(4).position(|mark| mark == b"PK\x01\x02").unwrap();
    bytes[entry + 24..entry + 28].copy_from_slice(&(600_u32 << 20).to_le_bytes());
    assert_says(&parse(&bytes, Some("sku"), None).unwrap_err(), "unzips to more than 512 MiB");
    assert_says(&parse(b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1", Some("sku"), None).unwrap_err(), "save it as xlsx");
}
