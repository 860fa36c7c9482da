//! Policy's handlers: check, validate, store, convert.

mod access;
mod config;
mod grants;
mod policy;
mod sessions;
