//! Reporting which ids are read most.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::warnings::Warnings;
use crate::store::Store;

const REPORT_EVERY: Duration = Duration::from_secs(1);
/// The ids in one report. A hot id is among the first to be sampled.
const MOST_IDS: usize = 2000;

pub(super) struct HotKeys {
    reads: Arc<Mutex<HashMap<String, u32>>>,
    _reporter: AbortOnDropHandle<()>,
}

impl HotKeys {
    pub fn start(store: Store, set: String) -> Self {
        let reads = Arc::<Mutex<_>>::default();
        Self { _reporter: AbortOnDropHandle::new(tokio::spawn(report(store, set, reads.clone()))), reads }
    }

    pub fn count(&self, id: &str) {
        if fastrand::u32(..Store::READ_SAMPLE) != 0 {
            return;
        }
        let mut reads = self.reads.lock();
        if let Some(count) = reads.get_mut(id) {
            *count = count.saturating_add(Store::READ_SAMPLE);
        } else if reads.len() < MOST_IDS {
            reads.insert(id.to_owned(), Store::READ_SAMPLE);
        }
    }
}

async fn report(store: Store, set: String, reads: Arc<Mutex<HashMap<String, u32>>>) {
    let warnings = Warnings::default();
    loop {
        tokio::time::sleep(REPORT_EVERY).await;
        let reads = std::mem::take(&mut *reads.lock());
        let reported = async {
            store.decay_reads(&set).await?;
            if reads.is_empty() { Ok(()) } else { store.count_reads(&set, &reads).await }
        };
        if let Err(error) = reported.await {
            warnings.warn(&set, "cannot report hot keys", error);
        }
    }
}
