//! The running service: start, reload, background tasks and shutdown.

mod alarm;
mod background;
mod changes;
mod coming;
mod feed;
mod prepare;
mod probes;
mod redis;
mod reload;
mod replicas;
mod service;
mod tasks;
mod verdicts;

pub use self::{
    prepare::{Prepared, prepare},
    service::Supervisor,
};
