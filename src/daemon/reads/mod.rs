//! Which keys the app reads, as told by Redis's own notes for eviction.

mod counter;
mod discoverer;
mod heat;
mod observer;
mod ranking;

pub use self::{counter::ReadCounter, discoverer::Discoverer};
