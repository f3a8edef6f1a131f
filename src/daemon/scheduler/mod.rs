//! One scheduler for each group. Events and the time go in, and actions come out. It does no I/O and reads no clock.

mod batch;
mod changes;
mod core;
mod cutover;
mod database;
mod event;
mod failures;
mod pace;
mod pressure;
mod queue;
mod reason;
mod retry;
mod row;
mod summary;
mod sweep;
mod table;
mod tally;
#[cfg(test)]
mod tests;

pub use self::{
    batch::{Batch, Task},
    core::{Scheduler, Settings},
    event::{Action, Event, Listed, Priority, RowChanges},
    failures::{Cause, Failure},
    pace::Pace,
    pressure::Evictions,
    reason::WarmProgress,
    summary::Summary,
    tally::{Affected, Breakdown, Life, Tally},
};
