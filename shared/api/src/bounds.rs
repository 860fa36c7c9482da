//! Limits that both ends of a call must agree on.

use std::{ops::RangeInclusive, time::Duration};

pub const LEASES: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(600);
pub const LONGEST_RUN: Duration = Duration::from_secs(7 * 86_400);
pub const TIMEOUTS: RangeInclusive<Duration> = Duration::from_millis(1)..=LONGEST_RUN;
/// The steps in one plan.
pub const MAX_PLAN: usize = 200;
/// The kinds of refusal in a run's report.
pub const MAX_REFUSALS: usize = 100;
/// A patch that is kept in quarantine.
pub const MAX_STORED_PATCH: usize = 1 << 20;
pub const MAX_TITLE: usize = 512;
pub const TRANSFER_PIECE_BYTES: usize = 1 << 20;
pub const MAX_TRANSFER_PIECES: u32 = 512;
/// The encoded `RunResult` of one run.
pub const MAX_RESULT: usize = 256 << 10;

/// The most fields and types that one model request may have without the gateway knowing them.
pub const MAX_UNKNOWN_FEATURES: usize = 32;
/// The name of a model. It is long enough for one of Bedrock's ARNs.
pub const MAX_MODEL_NAME: usize = 256;
