//! Whether all is warm, and if not: why, how long is left, and what to do. No I/O and no clock.
//!
//! The page, `status`, the log and the alerts all show this one verdict. To add a problem, give it a [`Kind`], a rule
//! that makes its [`Finding`] from the [`GroupFacts`], an alert and an entry in the runbook.

mod facts;
mod finding;
mod foreign;
mod keys;
mod kind;
mod lists;
mod loads;
mod reads;
mod report;
mod sale;
mod service;
#[cfg(test)]
mod tests;

pub use self::{
    facts::{Background, Coverage, GroupFacts, Replicas, ServiceFacts},
    finding::Finding,
    kind::{Kind, Level, Part},
    report::{Problem, Verdict},
    sale::past_dates,
};
