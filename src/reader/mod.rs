//! The read side: a cache-aside read that cannot stampede, on the service's own refresh path.

mod address;
mod background;
mod builder;
mod core;
mod flights;
mod handle;
mod hot;
mod loader;
mod local;
mod lookup;
mod miss;
mod resolve;
mod served;
mod warnings;

pub use self::{
    address::Redis,
    builder::ReaderBuilder,
    handle::Reader,
    served::{Error, Served, Source},
};
