//! The one refresh path, shared by the service, `warm` and the reader: claim, load, commit.

mod batch;
mod claim;
mod commit;
mod inspect;
mod job;
mod load;
mod proof;
mod refresher;
mod sample;

pub use self::{
    inspect::Inspection,
    job::{Demand, Interest, Job, Loader, Outcome, Report},
    proof::require_proof,
    refresher::{Calendar, Refresher},
};
