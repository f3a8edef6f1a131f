//! The integration tests, as one program so that they link once.

mod adopting;
mod lists;
mod origin;
mod reader;
mod starter;
mod support;
mod web;
