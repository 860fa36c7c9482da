//! The untrusted runs that pay for a run.
//!
//! An untrusted run sponsors the work that it sets going: each run on an issue that it made, and each run that is woken because
//! of it. Those draw on its budget as child runs do, and share its quotas. So a tree spends no more than its root may.

use paddock_api::{Error, Result, field};
use paddock_guard::Write;
use paddock_store::Conn;
use paddock_trust::{ActorKind, AnyId, Id, RunId};

use super::{open::MAX_GENERATIONS, rules::Run, store};
use crate::{budgets::rules::Ledger, issues::rules::Issue};

/// A run's timeout is a deadline, which its tree could not share. So the tree may take this many times as long in all.
const TIMEOUTS_FOR_A_TREE: u32 = 10;

pub struct Sponsors {
    /// The untrusted run that made the issue, and the one that has set it to work, as far as there are any.
    runs: Vec<Run>,
    /// The run whose quotas a run on the issue shares.
    pub quota_owner: Option<AnyId>,
}

impl Sponsors {
    /// The sponsors of `run`, which is about to start on `issue`.
    pub async fn of(conn: &mut Conn, run: &Run, issue: &Issue) -> Result<Self> {
        let made_for = issue
            .quota_owner
            .filter(|_| issue.creator.kind == ActorKind::Run);
        let maker = made_for.map(|_| RunId::target(&issue.creator.id.to_string()));
        // Whoever starts a run by hand, or sets a watchdog, has chosen to spend on it.
        let is_driven = run.details.woken && run.takes_checkout();
        let driver = field::optional_target(&issue.details.driving_run).filter(|_| is_driven);

        let mut runs = Vec::new();
        for id in maker.into_iter().chain(driver) {
            runs.push(find(conn, id).await?);
        }
        let of_driver = runs
            .last()
            .map(|driver| driver.quota_owner().unwrap_or(driver.id.any()));
        Ok(Self {
            runs,
            quota_owner: made_for.or(of_driver),
        })
    }

    /// Has `run` draw on their budgets and on those that they draw on, and share their quotas.
    pub fn charge(&self, run: &mut Run) {
        for sponsor in &self.runs {
            for payer in [sponsor.id.to_string()]
                .iter()
                .chain(&sponsor.details.parents)
            {
                if !run.details.parents.contains(payer) {
                    run.details.parents.push(payer.clone());
                }
            }
        }
        run.details.quota_owner = field::or_empty(self.quota_owner);
    }

    /// Gives each sponsor's account a limit on time, unless it has one from an earlier run that it sponsored.
    pub fn limit_time(&self, ledger: &mut Ledger) {
        for sponsor in &self.runs {
            ledger.limit_time_of(&sponsor.payer(), sponsor.timeout * TIMEOUTS_FOR_A_TREE);
        }
    }
}

async fn find(conn: &mut Conn, id: RunId) -> Result<Run> {
    store::find_any(conn, id)
        .await?
        .ok_or_else(|| Error::internal("a sponsor has no record"))
}

/// Refuses a calling run that already draws on as many runs as one may, since each step locks all their accounts.
pub async fn check_depth<A>(tx: &mut Write<'_, A>) -> Result<()> {
    let Some(caller) = tx.permit().standing().run() else {
        return Ok(());
    };
    if find(tx, caller.id).await?.details.parents.len() >= MAX_GENERATIONS {
        return Err(Error::too_large(
            "the work of an untrusted run",
            MAX_GENERATIONS,
            "generations",
        ));
    }
    Ok(())
}
