//! The kinds of problem, and what is the same for every problem of a kind.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// Every listed key is fresh or known not to exist, and nothing is wrong. A finding of this level is a note.
    Warm,
    /// Not all is warm yet, and nothing is known to be wrong.
    #[default]
    Warming,
    /// Somebody should look.
    Attention,
    /// Keys are cold and stay so, or nothing is known of them.
    Failing,
}

impl Level {
    pub fn failing_if(is_failing: bool) -> Self {
        if is_failing { Self::Failing } else { Self::Attention }
    }
}

/// Where to look for the fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Redis,
    Origins,
    Lists,
    Config,
    Keys,
}

/// Who can find a problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Seen {
    /// Whoever reads the lists and Redis.
    Anywhere,
    /// Only a running replica, which passes it on to `status`.
    ByReplica,
}

/// The `label`, the part, who sees it, and the heading in the runbook.
macro_rules! kinds {
    ($($kind:ident = $label:literal, $part:ident, $seen:ident, $runbook:literal;)*) => {
        /// Among problems of one level the earlier comes first, so causes stand before their effects.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Kind {
            $(#[serde(rename = $label)] $kind,)*
        }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            fn row(self) -> (&'static str, Part, Seen, &'static str) {
                match self {
                    $(Self::$kind => ($label, Part::$part, Seen::$seen, $runbook),)*
                }
            }
        }
    };
}

kinds! {
    RedisDown = "redis_down", Redis, Anywhere, "keepwarmredisunreachable";
    RedisConnecting = "redis_connecting", Redis, Anywhere, "keepwarmredisunreachable";
    MemoryPressure = "memory_pressure", Redis, ByReplica, "keepwarmmemorypressure";
    RedisRefuses = "redis_refuses", Redis, ByReplica, "keepwarmredisrefuses";
    Silent = "silent", Keys, ByReplica, "keepwarmgroupsilent";
    Paused = "paused", Keys, Anywhere, "keepwarmleftpaused";
    OriginFailing = "origin_failing", Origins, ByReplica, "keepwarmoriginfailing";
    IdsFailing = "ids_failing", Keys, ByReplica, "keepwarmidsfailing";
    AppLock = "app_lock", Keys, ByReplica, "keepwarmapplockheld";
    ListNeverLoaded = "list_never_loaded", Lists, Anywhere, "keepwarmlistneverloaded";
    NotCovered = "not_covered", Keys, Anywhere, "a-time-is-not-covered";
    Cold = "cold", Keys, Anywhere, "keepwarmkeyscold";
    ListNotReady = "list_not_ready", Lists, ByReplica, "keepwarmlistnotready";
    Late = "late", Keys, ByReplica, "keepwarmkeysexpiring";
    NotDeleted = "not_deleted", Keys, ByReplica, "keepwarmexcludedkeysremain";
    ChangesDown = "changes_down", Origins, ByReplica, "keepwarmchangesdown";
    ChangesBehind = "changes_behind", Origins, ByReplica, "keepwarmchangesbehind";
    ConfigRefused = "config_refused", Config, ByReplica, "keepwarmconfigrefused";
    ListFailing = "list_failing", Lists, Anywhere, "keepwarmlistfailing";
    BadIds = "bad_ids", Lists, Anywhere, "keepwarmlisthasbadids";
    MostlyNoRow = "mostly_no_row", Lists, Anywhere, "keepwarmidshavenorow";
    Overlap = "overlap", Lists, Anywhere, "keepwarmgroupsoverlap";
    Foreign = "foreign", Keys, Anywhere, "keepwarmforeignkeys";
    Unread = "unread", Config, ByReplica, "keepwarmkeysunread";
    BloomFailing = "bloom_failing", Origins, ByReplica, "keepwarmbloomfailing";
    Starting = "starting", Keys, ByReplica, "keepwarmgroupsilent";
    ChangesStarting = "changes_starting", Origins, ByReplica, "keepwarmchangesdown";
    ListLoading = "list_loading", Lists, Anywhere, "keepwarmlistneverloaded";
    Unknown = "unknown", Keys, Anywhere, "keepwarmkeysunknown";
    Reloading = "reloading", Keys, Anywhere, "keepwarmkeyscold";
    NothingListed = "nothing_listed", Lists, Anywhere, "no-keys-are-listed";
    ListUnchecked = "list_unchecked", Lists, Anywhere, "keepwarmlistnotready";
    ListReady = "list_ready", Lists, ByReplica, "keepwarmlistnotready";
    PastDate = "past_date", Config, Anywhere, "a-date-is-in-the-past";
}

impl Kind {
    pub fn label(self) -> &'static str {
        self.row().0
    }

    pub fn part(self) -> Part {
        self.row().1
    }

    pub fn is_seen_only_by_replicas(self) -> bool {
        self.row().2 == Seen::ByReplica
    }

    /// The same link as in the alerts. The status page serves it too.
    pub fn runbook(self) -> String {
        format!("docs/runbook.md#{}", self.row().3)
    }

    /// Whether it says that keys which should be warm are not, which makes `status` fail.
    pub fn means_not_warm(self) -> bool {
        !self.is_seen_only_by_replicas()
            && !matches!(self, Self::Paused | Self::MostlyNoRow | Self::ListUnchecked | Self::PastDate)
    }

    /// The headline for `count` of them. `subject` is that of the findings, or empty if they have several.
    pub fn summary(self, count: usize, subject: &str) -> String {
        let counted = |one: &str, many: &str| format!("{count} {}", if count == 1 { one } else { many });
        let or = |otherwise| if subject.is_empty() { otherwise } else { subject };
        let named = |noun: &str, several: &str| match subject {
            "" => several.to_owned(),
            name => format!("{noun} {name}"),
        };
        match self {
            Self::RedisDown => format!("Redis is {}", or("unreachable")),
            Self::RedisConnecting => "Connecting to Redis".into(),
            Self::MemoryPressure => "Redis is short of memory".into(),
            Self::RedisRefuses => "Redis commands are failing".into(),
            Self::Silent => counted("group has stopped reporting", "groups have stopped reporting"),
            Self::Paused => counted("group is paused", "groups are paused"),
            Self::OriginFailing => format!("Loads from {} are failing", named("origin", "origins")),
            Self::IdsFailing => counted("id cannot be loaded", "ids cannot be loaded"),
            Self::AppLock => counted("key waits for the app's lock", "keys wait for the app's lock"),
            Self::ListNeverLoaded => counted("list has never loaded", "lists have never loaded"),
            Self::NotCovered => format!("{} not be warm at {subject}", counted("key will", "keys will")),
            Self::Cold => format!("{} {}", counted("key is", "keys are"), or("stale or missing")),
            Self::ListNotReady => format!("{} is not ready", named("The coming list", "More than one coming list")),
            Self::Late => counted("key is late, and will soon go stale", "keys are late, and will soon go stale"),
            Self::NotDeleted => counted("excluded key is not deleted", "excluded keys are not deleted"),
            Self::ChangesDown => "The database's changes are not followed".into(),
            Self::ChangesBehind => "The database's changes arrive late".into(),
            Self::ConfigRefused => "The config was refused, and the last good one stays in force".into(),
            Self::ListFailing => counted(
                "list is failing, and keeps its last good ids",
                "lists are failing, and keep their last good ids",
            ),
            Self::BadIds => counted("bad id in a list is skipped", "bad ids in lists are skipped"),
            Self::MostlyNoRow => counted("listed id has no row", "listed ids have no row"),
            Self::Overlap => counted("key is listed by two groups", "keys are listed by two groups"),
            Self::Foreign => counted("key holds a foreign value", "keys hold foreign values"),
            Self::Unread => counted("group has no key that the app reads", "groups have no key that the app reads"),
            Self::BloomFailing => counted("Bloom filter cannot be rebuilt", "Bloom filters cannot be rebuilt"),
            Self::Starting => counted("group is starting", "groups are starting"),
            Self::ChangesStarting => "Starting to follow the database's changes".into(),
            Self::ListLoading => counted("list is being read", "lists are being read"),
            Self::Unknown => counted("key has not been inspected yet", "keys have not been inspected yet"),
            Self::Reloading => counted("key is being loaded", "keys are being loaded"),
            Self::NothingListed => "No keys are listed now".into(),
            Self::ListUnchecked => {
                format!("{} has not been checked", named("The coming list", "More than one coming list"))
            }
            Self::ListReady => format!("{} is ready", named("The coming list", "More than one coming list")),
            Self::PastDate => counted("date in the config is past", "dates in the config are past"),
        }
    }
}
