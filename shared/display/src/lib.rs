//! What runs, steps, issues and budgets come to, in the words that the CLI and the console share. None of them is an agent's.

pub mod amounts;
pub mod issue;
pub mod patch;
pub mod run;
