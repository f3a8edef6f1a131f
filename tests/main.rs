//! The integration tests, as one program so that they link once.

mod adopting;
mod lists;
mod origin;
mod reader;
mod support;
mod web;
