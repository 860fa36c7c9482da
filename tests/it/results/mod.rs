//! No result is wrong or lost: the right change is reviewed, and all that came of it is reported
//! and kept.

mod change;
mod failures;
mod issues;
mod patch;
mod records;
mod suspension;
