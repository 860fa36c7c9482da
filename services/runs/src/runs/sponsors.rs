//! The untrusted runs that pay for a run.
//!
//! An untrusted run sponsors the work that it sets going: each run on an issue that it made, and each untrusted run that is woken
//! because of it. Those draw on its budget as child runs do, and share its quotas. So a tree spends no more than its root may.

use paddock_api::{Error, Result, field};
use paddock_guard::Write;
use paddock_store::Conn;
use paddock_trust::{ActorKind, Id, RunId};

use super::{open::MAX_GENERATIONS, rules::Run, store};
use crate::issues::rules::Issue;

/// Each list has the ids of runs, the nearest first.
pub struct Sponsors {
    /// The untrusted run that made the issue, and the runs that it draws on.
    makers: Vec<String>,
    /// The untrusted run that has set the issue to work, and the runs that it draws on.
    drivers: Vec<String>,
    /// The run whose quotas the run shares, if it is untrusted.
    pub quota_owner: Option<String>,
}

impl Sponsors {
    /// The sponsors of `run`, which is about to start on `issue`.
    pub async fn of(conn: &mut Conn, run: &Run, issue: &Issue) -> Result<Self> {
        let made_for = issue.quota_owner.filter(|_| issue.creator.kind == ActorKind::Run);
        let maker = made_for.map(|_| RunId::target(&issue.creator.id.to_string()));
        // Whoever starts a run by hand has chosen to spend on it.
        let driver = field::optional_target(&issue.details.driving_run).filter(|_| run.details.woken);

        let makers = with_parents(conn, maker).await?;
        let drivers = with_parents(conn, driver).await?;
        let quota_owner = made_for.map(|owner| owner.to_string()).or_else(|| drivers.last().cloned());
        Ok(Self { makers, drivers, quota_owner })
    }

    /// Has `run` draw on the budget of the run that made its issue.
    pub fn charge_makers(&self, run: &mut Run) {
        draw_on(run, &self.makers);
    }

    /// Has `run`, which is untrusted, draw on the budget of the run that had it woken. A trusted run follows its own task.
    pub fn charge_drivers(&self, run: &mut Run) {
        draw_on(run, &self.drivers);
    }
}

fn draw_on(run: &mut Run, sponsors: &[String]) {
    for sponsor in sponsors {
        if !run.details.parents.contains(sponsor) {
            run.details.parents.push(sponsor.clone());
        }
    }
}

async fn with_parents(conn: &mut Conn, run: Option<RunId>) -> Result<Vec<String>> {
    let Some(id) = run else { return Ok(Vec::new()) };
    let run = store::find_any(conn, id).await?.ok_or_else(|| Error::internal("a sponsor has no record"))?;
    Ok([vec![id.to_string()], run.details.parents].concat())
}

/// Refuses a calling run that already draws on as many runs as one may, since each step locks all their accounts.
pub async fn check_depth<A>(tx: &mut Write<'_, A>) -> Result<()> {
    let caller = tx.permit().standing().run().map(|run| run.id);
    if with_parents(tx, caller).await?.len() > MAX_GENERATIONS {
        return Err(Error::too_large("the work of an untrusted run", MAX_GENERATIONS, "generations"));
    }
    Ok(())
}
