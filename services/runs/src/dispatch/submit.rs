//! A run that a person queues for the runners, with a command and a workspace of their own.

use paddock_api::{Error, Result, field, runs::Submission};
use paddock_guard::Write;
use paddock_keys::Keyring;
use paddock_trust::{Reason, RunId, table::OpenRun};
use prost::Message;
use secrecy::ExposeSecret;

use super::queue;
use crate::{
    issues::{self, graph, wakes},
    runs::{self, rules::Run},
};

const MAX_SIZE: usize = 512 << 10;

pub async fn submit(tx: &mut Write<'_, OpenRun>, id: RunId, submission: Submission) -> Result<()> {
    let submission = Submission {
        trace_parent: paddock_server::trace::current().unwrap_or_default(),
        ..submission
    };
    if submission.encoded_len() > MAX_SIZE {
        return Err(Error::too_large("submission", MAX_SIZE, "bytes"));
    }
    if submission.command.is_empty() != field::CLIENTS.contains(&submission.client.as_str()) {
        return Err(Error::invalid(
            "submission",
            "must have either a `command` or a known `client`",
        ));
    }
    let permit = tx.permit();
    permit.concerns(id.any());
    graph::lock(tx, permit.company()).await?;
    let mut run = runs::store::lock(tx, id).await?;
    if !run.details.submission.is_empty() {
        return Ok(());
    }
    if run.started.is_some() || run.has_ended() || run.details.woken || !run.takes_checkout() {
        return Err(run.illegal_move());
    }
    issues::store::lock(tx, run.issue)
        .await?
        .check_out(run.id, run.agent)?;
    for entry in queue::of_issue(tx, run.issue)
        .await?
        .into_iter()
        .filter(|entry| entry.agent == run.agent)
    {
        if entry.submitted {
            return Err(Error::new(
                Reason::IllegalTransition,
                format!("run {} is waiting to start on that issue", entry.run),
            ));
        }
        wakes::hand_on(tx, entry.run, run.id).await?;
        queue::supersede(tx, entry.run).await?;
    }
    run.details.submission = permit
        .keys()
        .seal(&submission.encode_to_vec(), &[id.to_string().as_bytes()])
        .map_err(Error::internal)?;
    runs::store::save(tx, &run).await?;
    queue::add_submitted(tx, &run).await
}

pub fn open(keys: &Keyring, run: &Run) -> Result<Option<Submission>> {
    let open = |sealed| {
        let opened = keys
            .open(sealed, &[run.id.to_string().as_bytes()])
            .map_err(Error::internal)?;
        Submission::decode(opened.expose_secret()).map_err(Error::internal)
    };
    Some(&run.details.submission[..])
        .filter(|sealed| !sealed.is_empty())
        .map(open)
        .transpose()
}
