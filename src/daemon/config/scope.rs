//! What the parts of a file are resolved against.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use chrono_tz::Tz;

use super::{
    error::{Field, Problem},
    settings::OriginConfig,
};
use crate::model::Secret;

/// The certificates and keys that a config names, as they were read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PemFiles(pub(super) BTreeMap<PathBuf, Secret>);

impl PemFiles {
    pub fn have_changed(&self) -> bool {
        self.0.iter().any(|(path, known)| std::fs::read_to_string(path).is_ok_and(|text| text != known.expose()))
    }
}

pub(super) struct Scope<'a> {
    pub folder: &'a Path,
    pub timezone: Option<Tz>,
    pub is_cluster: bool,
    pub pem_files: RefCell<PemFiles>,
    pub origins: BTreeMap<String, Arc<OriginConfig>>,
}

impl Scope<'_> {
    pub fn origin(&self, at: &Field, name: &str) -> Result<Arc<OriginConfig>, Problem> {
        self.origins.get(name).cloned().ok_or_else(|| {
            let known: Vec<&str> = self.origins.keys().map(String::as_str).collect();
            at.problem(format!("({name}) is not under origins, which has [{}]", known.join(", ")))
        })
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.join(relative)
    }
}
