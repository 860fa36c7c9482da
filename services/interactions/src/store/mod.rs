//! The tables of cards and of their events. The lock of the event counter covers them all.

pub mod cards;
pub mod events;
