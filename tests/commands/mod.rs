//! The config file, the demo and the manual, as a new user meets them.

mod config;
mod demo;
mod manual;
