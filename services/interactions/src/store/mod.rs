//! The tables of cards and of their events. A transaction locks its cards first, and the event counter last.

pub mod cards;
pub mod events;
