//! Finding out what an app keeps in a Redis, with no config. It only reads.

mod draft;
mod purpose;
mod survey;
mod templates;

pub use self::{
    draft::{Draft, draft},
    purpose::Purpose,
    survey::{Extent, Survey, connect, survey},
};
