//! Values that the app builds.

mod endpoints;
mod loads;
mod mistakes;
mod port;
mod site;
