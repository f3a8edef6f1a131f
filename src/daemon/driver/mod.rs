//! Runs a group's scheduler: it passes the events in, and carries the actions out.

mod inbox;
mod reads;
mod run;

pub use self::{
    inbox::{Inbox, Route, Routes, route_of},
    reads::{ReadCounts, Reads},
    run::{Completion, Driver, Shared, refresher},
};
