//! Values that the app builds.

mod endpoints;
mod frameworks;
mod loads;
mod mistakes;
mod port;
mod site;
mod timings;
