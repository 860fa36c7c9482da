//! The sandbox's only door: a reverse proxy in front of the API that refuses whatever is not listed.
//!
//! It lets through public methods only, under the run's own identity only, and passes on no other header.
//! It decides nothing about trust. Every service behind it checks the call again.

mod door;
mod masking;

pub use door::Door;
