//! The bytes of a cached value: how to make them, and how to tell what somebody else's are. Pure.

mod encoding;
mod envelope;
mod stored;
mod time;

pub use self::{
    encoding::{Mismatch, SPRING_NULL, encoding_of, evidence, is_json, mismatch},
    envelope::{EXPIRED_INSIDE, encode, inner_expiry, open_envelope, times},
    stored::{Decoded, Foreign, decode, is_counter},
    time::{in_zone, write_time},
};
