//! Lists, through the library: documents, sources and windows.

mod bombs;
mod documents;
mod files;
mod nacos;
mod remote;
mod rig;
mod workbooks;

use keepwarm::daemon::{
    config::IdPattern,
    lists::{
        document::{self, Selection},
        listing::Listing,
    },
};

use crate::support::assert_says;

fn parse(bytes: impl AsRef<[u8]>, column: Option<&str>, sheet: Option<&str>) -> Result<Listing, String> {
    let columns = &Vec::from_iter(column.map(String::from));
    document::parse(bytes.as_ref(), Selection { group: "product", columns, sheet, pattern: &IdPattern::default() })
}

/// The ids, joined by spaces, of a list that has no bad ones.
#[track_caller]
fn clean(parsed: Result<Listing, String>) -> String {
    let listing = parsed.unwrap();
    assert_eq!(listing.bad_id_samples, [""; 0]);
    joined(&listing.ids)
}

fn joined(ids: &keepwarm::model::IdSet) -> String {
    ids.iter().collect::<Vec<_>>().join(" ")
}
