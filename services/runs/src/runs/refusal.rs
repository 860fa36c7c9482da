//! Why a run was not let start. It is kept with the run, in its log and in the audit log.

use paddock_api::{
    Error, Result,
    runs::{self as pb, AdmissionFault},
};
use paddock_guard::Permit;
use paddock_trust::{Reason, RunId, Standing, table::ClaimRun};

use super::{rules::Run, store};
use crate::{RunsServer, issues::graph};

const MAX_DETAIL: usize = 1 << 10;

fn fault(reason: Reason, detail: &str) -> AdmissionFault {
    AdmissionFault {
        reason: reason.to_string(),
        detail: detail[..detail.floor_char_boundary(MAX_DETAIL)].into(),
    }
}

fn faults(error: &Error) -> Vec<AdmissionFault> {
    if error.violations.is_empty() {
        let next = error
            .next
            .as_ref()
            .map(|next| format!(": {next}"))
            .unwrap_or_default();
        return vec![fault(error.reason, &format!("{}{next}", error.message))];
    }
    error
        .violations
        .iter()
        .map(|violation| fault(violation.reason, &violation.detail))
        .collect()
}

/// For a run that policy admitted, and that its runner then refused.
pub fn not_isolated() -> AdmissionFault {
    let detail =
        "its runner could not show that the sandbox was closed; `paddock logs` has what it found";
    fault(Reason::LowTrustIsolationUnavailable, detail)
}

impl Run {
    /// The faults in each reason's general words. The details name parts of the agent's configuration.
    pub fn faults_for_anyone(&self) -> Vec<AdmissionFault> {
        let general = |fault: &AdmissionFault| AdmissionFault {
            reason: fault.reason.clone(),
            detail: fault
                .reason
                .parse()
                .map(|reason| Error::plain(reason).message.clone())
                .unwrap_or_default(),
        };
        self.details.admission_faults.iter().map(general).collect()
    }

    /// As [`Run::message`], with the details that only people may read.
    pub fn message_for(&self, reader: &Standing) -> Option<pb::Run> {
        let mut message = self.message()?;
        if reader.is_person() {
            message
                .admission_faults
                .clone_from(&self.details.admission_faults);
        }
        Some(message)
    }
}

impl RunsServer {
    /// Call this before the run is ended. The first refusal stands.
    pub(crate) async fn record_refusal(
        &self,
        permit: &Permit<ClaimRun>,
        id: RunId,
        error: &Error,
    ) -> Result<()> {
        permit.concerns(id.any());
        permit.amend(|summary| {
            summary.reason = Some(error.reason);
            summary.run = Some(id);
            summary.agent = Some(permit.action().agent);
        });
        let mut tx = permit.write().await?;
        graph::lock(&mut tx, permit.company()).await?;
        let mut run = store::lock(&mut tx, id).await?;
        if run.started.is_some() || run.has_ended() || !run.details.admission_faults.is_empty() {
            return Ok(());
        }
        run.details.admission_faults = faults(error);
        store::save(&mut tx, &run).await?;
        tx.commit().await?;
        self.log_refusal(id, error).await
    }
}
