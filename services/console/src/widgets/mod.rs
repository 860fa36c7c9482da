//! The pieces of HTML that several pages share.

pub mod forms;
pub mod gauges;
pub mod sections;
pub mod tags;
pub mod text;
pub mod time;
