//! Values that the app builds.

mod port;
