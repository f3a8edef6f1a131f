//! What a scheduler is told, and what it asks for.

use std::sync::Arc;

use super::{batch::Batch, failures::Failure, summary::Summary};
use crate::{
    model::{Excluded, IdSet, Millis},
    refresh::Report,
};

/// The ids of a group's lists.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listed {
    pub ids: Arc<IdSet>,
    /// Those of `ids` whose list has just closed at a cutover. They are loaded once more, and not kept warm.
    pub leaving: Option<Arc<IdSet>>,
}

/// What has changed in a database. Each instant is one from which a load will do.
#[derive(Debug, Default)]
pub struct RowChanges {
    /// Ids that are listed, or whose keys are in Redis.
    pub ids: Vec<(String, Millis)>,
    /// A gap: any row may have changed.
    pub all_since: Option<Millis>,
    /// No change that was told so far has a later instant. 0 if that is not known.
    pub told_at: Millis,
}

#[derive(Debug)]
pub enum Event {
    /// These keys are to be kept warm from now on.
    Listed(Listed),
    /// No request or change may load these from now on. They are not among those that are listed.
    Excluded(Excluded),
    /// Apps have asked for these ids. Each comes with the instant from which a load will do.
    Requested(Vec<(String, Millis)>),
    /// `warm`: these keys are to be loaded once, if they are due or were not loaded since the instant.
    Warm(Arc<IdSet>, Millis),
    Rows(RowChanges),
    /// Redis has reported a change to the keys of these ids.
    Changed(Vec<String>),
    /// The origin can take a batch of at most this size.
    Permit {
        keys: usize,
        bytes: usize,
    },
    /// A batch has ended, with a report for each of its keys.
    Done {
        batch: Batch,
        reports: Vec<Report>,
        value_size: usize,
    },
    /// Redis cannot be reached, or may have been replaced by a server with other data.
    Disconnected,
    Connected,
    Paused(bool),
    /// A replica that had other settings has stopped.
    OtherSettingsEnded,
}

#[derive(Debug)]
pub enum Action {
    /// Wait for the origin, and answer with [`Event::Permit`]. It replaces an earlier wait.
    AskPermit(Priority),
    /// Run the batch, and answer with [`Event::Done`].
    Start(Batch),
    /// Delete the records of these ids, if their time is over.
    CollectRecords(Vec<String>),
    Publish(Box<Summary>),
    Log(Failure),
}

/// Among the groups of an origin, the more urgent batch starts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A listed key is missing, or soon would be.
    Urgent,
    Normal,
}
