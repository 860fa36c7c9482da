//! The untrusted runs that pay for a run.
//!
//! An untrusted run sponsors the work that it sets going: each run on an issue that it made, and
//! each run that is woken because of it. Those draw on its budget as child runs do, and share its
//! quotas. So a tree spends no more than its root may.

use paddock_api::{Error, Result, field};
use paddock_trust::{ActorKind, AnyId, Id, RunId};

use super::{open::MAX_GENERATIONS, run::Run};
use crate::rules::{budgets::Ledger, issues::Issue};

/// A run's timeout is a deadline, which its tree could not share. So the tree may take this many
/// times as long in all.
const TIMEOUTS_FOR_A_TREE: u32 = 10;

pub struct Sponsors {
    runs: Vec<Run>,
    /// The run whose quotas a run on the issue shares.
    pub quota_owner: Option<AnyId>,
}

impl Sponsors {
    /// The ids of the sponsors of `run`, which is about to start on `issue`: the untrusted run that
    /// made the issue, and the one that has set it to work, as far as there are any.
    pub fn ids(run: &Run, issue: &Issue) -> Vec<RunId> {
        let mut ids = Vec::new();
        if quota_owner_of_maker(issue).is_some() {
            ids.push(RunId::target(&issue.creator.id.to_string()));
        }
        // Whoever starts a run by hand, or sets a watchdog, has chosen to spend on it.
        if run.details.woken && run.takes_checkout() {
            ids.extend(field::optional_target::<RunId>(&issue.details.sponsor));
        }
        ids
    }

    /// `runs` are those that [`Sponsors::ids`] names, in its order.
    pub fn new(runs: Vec<Run>, issue: &Issue) -> Self {
        let of_last = runs
            .last()
            .map(|sponsor| sponsor.quota_owner().unwrap_or(sponsor.id.any()));
        Self {
            runs,
            quota_owner: quota_owner_of_maker(issue).or(of_last),
        }
    }

    /// Has `run` draw on their budgets and on those that they draw on, and share their quotas.
    pub fn charge(&self, run: &mut Run) {
        for sponsor in &self.runs {
            let mut payers = vec![sponsor.id.to_string()];
            payers.extend_from_slice(&sponsor.details.parents);
            for payer in payers {
                if !run.details.parents.contains(&payer) {
                    run.details.parents.push(payer);
                }
            }
        }
        run.details.quota_owner = field::or_empty(self.quota_owner);
    }

    /// Gives each sponsor's account a limit on time, unless it has one from an earlier run that it
    /// sponsored.
    pub fn limit_time(&self, ledger: &mut Ledger) {
        for sponsor in &self.runs {
            ledger.limit_time_of(&sponsor.payer(), sponsor.timeout * TIMEOUTS_FOR_A_TREE);
        }
    }
}

/// The owner of the quotas of the untrusted run that made `issue`, if one did.
fn quota_owner_of_maker(issue: &Issue) -> Option<AnyId> {
    if issue.creator.kind == ActorKind::Run {
        issue.quota_owner
    } else {
        None
    }
}

/// Refuses to let a run sponsor work if it already draws on as many runs as one may.
pub fn check_depth(sponsor: &Run) -> Result<()> {
    if sponsor.details.parents.len() >= MAX_GENERATIONS {
        return Err(Error::too_large(
            "the work of an untrusted run",
            MAX_GENERATIONS,
            "generations",
        ));
    }
    Ok(())
}
