//! What travels between `paddock run` and a runner elsewhere: the submitted command, the
//! workspace going each way, and the change under review. All of it is stored sealed.

use std::time::Duration;

use paddock_api::{
    Error, Result,
    bounds::{MAX_TRANSFER_PIECES, TRANSFER_PIECE_BYTES},
    field,
    runs::{Parcel, Submission},
};
use paddock_keys::Keyring;
use paddock_trust::RunId;
use prost::Message;
use secrecy::ExposeSecret;

use super::run::Run;

const MAX_SUBMISSION: usize = 512 << 10;
/// How long the workspace of a run that never ends is kept. The rest is kept as long as logs are.
pub const INPUT_KEPT_FOR: Duration = Duration::from_secs(86_400);

/// Names one piece of a transfer, which the API calls a parcel.
#[derive(Clone, Copy)]
pub struct TransferPiece {
    pub run: RunId,
    pub kind: Parcel,
    pub number: u32,
}

impl TransferPiece {
    pub fn parse(run: RunId, kind: i32, number: u32) -> Result<Self> {
        let kind = field::required("parcel", field::choice("parcel", kind)?)?;
        Ok(Self { run, kind, number })
    }

    /// Checks that `run` can take this piece now.
    pub fn check_storable(&self, run: &Run, content: &[u8]) -> Result<()> {
        if content.len() > TRANSFER_PIECE_BYTES || self.number >= MAX_TRANSFER_PIECES {
            return Err(Error::too_large(
                "the workspace",
                MAX_TRANSFER_PIECES as usize,
                "pieces of 1 MiB",
            ));
        }
        let is_open = match self.kind {
            Parcel::Diff => !run.reported && self.number == 0,
            Parcel::Output => !run.reported,
            _ => run.is_waiting() && !run.details.woken && !run.is_submitted(),
        };
        if !is_open {
            return Err(run.illegal_move());
        }
        Ok(())
    }
}

pub fn check_submission(submission: &Submission) -> Result<()> {
    if submission.encoded_len() > MAX_SUBMISSION {
        return Err(Error::too_large("submission", MAX_SUBMISSION, "bytes"));
    }
    let has_command = !submission.command.is_empty();
    let has_client = field::CODING_AGENTS.contains(&submission.client.as_str());
    if has_command == has_client {
        return Err(Error::invalid(
            "submission",
            "must have either a `command` or a known `client`",
        ));
    }
    Ok(())
}

impl Run {
    /// Whether a person has queued it for the runners, with a command and a workspace of their own.
    pub fn is_submitted(&self) -> bool {
        !self.details.submission.is_empty()
    }

    pub fn check_submittable(&self) -> Result<()> {
        if !self.is_waiting() || self.details.woken || !self.takes_checkout() {
            return Err(self.illegal_move());
        }
        Ok(())
    }

    pub fn seal_submission(&mut self, keys: &Keyring, submission: &Submission) -> Result<()> {
        let holder = self.id.to_string();
        self.details.submission = keys
            .seal(&submission.encode_to_vec(), &[holder.as_bytes()])
            .map_err(Error::internal)?;
        Ok(())
    }

    pub fn open_submission(&self, keys: &Keyring) -> Result<Option<Submission>> {
        if !self.is_submitted() {
            return Ok(None);
        }
        let holder = self.id.to_string();
        let opened = keys
            .open(&self.details.submission, &[holder.as_bytes()])
            .map_err(Error::internal)?;
        let submission = Submission::decode(opened.expose_secret()).map_err(Error::internal)?;
        Ok(Some(submission))
    }
}
