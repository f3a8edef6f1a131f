//! The integration tests, as one program so that they link once.

mod adopting;
mod capture;
mod changes;
mod chaos;
mod commands;
mod deploy;
mod discover;
mod lists;
mod origin;
mod production;
mod promises;
mod reader;
mod safety;
mod sale;
mod shapes;
mod starter;
mod store;
mod support;
mod verdict;
mod web;
