//! The file as a whole, from its bytes to checked settings.

use std::{cell::RefCell, collections::BTreeMap, io::Read as _, net::SocketAddr, path::Path, sync::Arc};

use chrono_tz::Tz;

use super::{
    app, connections,
    error::{ConfigError, Field, Problem},
    group, null_value, raw,
    scope::{PemFiles, Scope},
    settings::{GroupConfig, OriginConfig},
};
use crate::{
    daemon::yaml::{self, Reading},
    store::RedisSettings,
};

/// The largest config file, in bytes.
const LARGEST: u64 = 16 << 20;
/// Finding the line of a warning takes a reading of the whole file.
const MOST_WARNINGS: usize = 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub redis: RedisSettings,
    pub listen: SocketAddr,
    pub timezone: Option<Tz>,
    pub origins: BTreeMap<String, Arc<OriginConfig>>,
    /// In the order of the file.
    pub groups: Vec<Arc<GroupConfig>>,
    /// What is allowed but probably a mistake, each with its file and line.
    pub warnings: Vec<String>,
    pub pem_files: PemFiles,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::parse(path, &Self::read(path)?)
    }

    /// The text of the file at `path`.
    pub fn read(path: &Path) -> Result<String, ConfigError> {
        let refuse = |message: String| ConfigError::new(path, None, message);
        let mut bytes = Vec::new();
        std::fs::File::open(path).and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes)).map_err(|error| {
            refuse(format!("cannot be read: {error}; name the file with -c, or make one with `keepwarm init`"))
        })?;
        if bytes.len() as u64 > LARGEST {
            return Err(refuse("is over 16 MiB; move the ids to a list file".into()));
        }
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Ok(text.into_owned()),
            (text, _, true) => {
                let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)).map(|n| n + 1);
                Err(ConfigError::new(path, line, "is not UTF-8; save the file as UTF-8".into()))
            }
        }
    }

    /// Checks `text`, which was read from `path`.
    pub fn parse(path: &Path, text: &str) -> Result<Self, ConfigError> {
        yaml::measure(text, Reading::Whole).map_err(|(line, excess)| {
            ConfigError::new(
                path,
                Some(line),
                format!("{excess}; write it more plainly, and keep long lists of ids in files"),
            )
        })?;
        let unreadable = |error| ConfigError::from_yaml(path, text, &error);
        let mut file: raw::File = serde_yaml::from_str(text).map_err(unreadable)?;
        null_value::restore_spelling(&mut file, text).map_err(unreadable)?;
        let (folder, mut warnings) = (path.parent().unwrap_or(Path::new("")), Vec::new());
        let config = Self::resolve(file, folder, &mut warnings).map_err(|problem| problem.locate(path, text))?;
        let warnings = warnings.into_iter().take(MOST_WARNINGS).map(|warning| warning.locate(path, text).0).collect();
        Ok(Self { warnings, ..config })
    }

    fn resolve(file: raw::File, folder: &Path, warnings: &mut Vec<Problem>) -> Result<Self, Problem> {
        let root = Field::default();
        let (timezone, is_cluster) = (file.timezone.map(|zone| zone.0), file.redis.cluster.is_some());
        let mut scope = Scope { folder, timezone, is_cluster, pem_files: RefCell::default(), origins: BTreeMap::new() };
        let redis = connections::redis(&root.child("redis"), file.redis, &scope)?;
        for (name, origin) in file.origins.0 {
            let at = root.child("origins").named(&name)?;
            let origin = connections::origin(&at, &name, origin, &scope)?;
            app::check_capture(&at.child("capture"), &origin, &redis)?;
            scope.origins.insert(name, Arc::new(origin));
        }

        let mut groups = Vec::new();
        let mut owners = BTreeMap::new();
        for (name, group) in file.groups.0 {
            let at = root.child("groups").named(&name)?;
            let group = group::resolve(&at, &name, group.merged(), &scope, warnings)?;
            if let Some(other) = owners.insert(group.spec.key.as_str().to_owned(), name) {
                return Err(at
                    .child("key")
                    .problem(format!("is also the key of group {other}; give that group these ids")));
            }
            groups.push(Arc::new(group));
        }
        if groups.is_empty() {
            return Err(root
                .child("groups")
                .problem("is empty; add a group, with a key, a format, an origin and a ttl"));
        }
        let listen = file.listen.map_or(SocketAddr::from(([127, 0, 0, 1], 9464)), |listen| listen.0);
        Ok(Self {
            redis,
            listen,
            timezone: scope.timezone,
            origins: scope.origins,
            groups,
            warnings: Vec::new(),
            pem_files: scope.pem_files.take(),
        })
    }
}
