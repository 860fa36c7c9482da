//! Says which actions may change stored data.

use super::*;

/// An action whose permit may open a write. A permit for any other action can only read.
#[diagnostic::on_unimplemented(
    message = "a permit for `{Self}` cannot open a write",
    note = "if the action changes stored data, list it in shared/trust/src/table/changing.rs"
)]
pub trait Changing {}

/// Stands for some changing action that has been allowed, in code that serves several of them.
#[derive(Clone, Copy, Debug)]
pub struct AnyChange;

impl Changing for AnyChange {}

// Cards.
impl Changing for CreateCard {}
impl Changing for OpenStepCard {}
impl Changing for ResolveCard {}
impl Changing for WithdrawCard {}

// Configuration, access and background work.
impl Changing for ChangeConfig {}
impl Changing for ManageAccess {}
impl Changing for ManageSession {}
impl Changing for Operate {}
impl Changing for Upkeep {}

// Issues.
impl Changing for Assign {}
impl Changing for ChangeBlockers {}
impl Changing for ChangeIssue {}
impl Changing for ChangeIssuePolicy {}
impl Changing for ChangeWatchdog {}
impl Changing for Comment {}
impl Changing for ContainIssue {}
impl Changing for CreateIssue {}
impl Changing for Promote {}
impl Changing for ReopenIssue {}
impl Changing for WakeIssue {}

// Runs.
impl Changing for ClaimRun {}
impl Changing for Dispatch {}
impl Changing for EndRun {}
impl Changing for HoldRun {}
impl Changing for ManageRuntime {}
impl Changing for OpenRun {}
impl Changing for Pause {}
impl Changing for ResumeRun {}
impl Changing for Unpause {}

// Secrets. Each use of one leaves an access record.
impl Changing for ManageSecrets {}
impl Changing for UseSecret {}

// Steps and budgets.
impl Changing for ChangeBudget {}
impl Changing for CorrectCharge {}
impl Changing for ReportRefusal {}
impl Changing for SettleStep {}
impl Changing for TakeStep {}
