//! Reading Redis and asking the origin, with no write: for `check`, `status`, `warm --dry-run` and coming lists.

mod inventory;
mod needs;
mod readiness;
mod sample;

pub use self::{
    inventory::{Horizon, Inventory},
    needs::{Needs, requests},
    readiness::Readiness,
    sample::Sample,
};
