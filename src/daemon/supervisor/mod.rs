//! The running service: start, reload, background tasks and shutdown.

mod alarm;
mod background;
mod changes;
mod feed;
mod prepare;
mod redis;
mod reload;
mod replicas;
mod service;
mod tasks;

pub use self::{
    prepare::{Prepared, prepare},
    service::Supervisor,
};
