//! Artifacts: the copies of untrusted text that wait in quarantine for a person to promote them.

use paddock_api::{
    Result, Time,
    field::or_empty,
    runs::{self as pb, ArtifactKind},
};
use paddock_guard::Stamped;
use paddock_trust::{AnyId, CompanyId, IssueId, Reader, Standing};

/// How much of an artifact's text a list shows.
const PREVIEW_CHARACTERS: usize = 200;

pub struct Artifact {
    pub id: AnyId,
    pub issue: IssueId,
    pub kind: ArtifactKind,
    pub content: Stamped,
    pub promote_to: IssueId,
    /// The comment that is its promoted copy.
    pub promoted_comment: Option<AnyId>,
    pub created: Time,
}

impl Artifact {
    pub fn message(&self, reader: Reader<'_>) -> Result<pb::Artifact> {
        Ok(pb::Artifact {
            id: self.id.to_string(),
            issue_id: self.issue.to_string(),
            kind: self.kind.into(),
            content: self.content.text(reader)?,
            promotion_issue_id: self.promote_to.to_string(),
            promoted_comment_id: or_empty(self.promoted_comment),
            create_time: Some(self.created.into()),
        })
    }

    /// The message for a list, which has only the start of the text.
    pub fn preview(&self, reader: Reader<'_>) -> Result<pb::Artifact> {
        let mut message = self.message(reader)?;
        if let Some(content) = &mut message.content {
            content.text = content.text.chars().take(PREVIEW_CHARACTERS).collect();
        }
        Ok(message)
    }
}

/// Where a text was written, and where a promoted copy of it would go.
#[derive(Clone, Copy)]
pub struct TextOrigin {
    pub company: CompanyId,
    pub issue: IssueId,
    pub promote_to: IssueId,
}

/// Whether `text` is kept as an artifact.
pub fn is_artifact(text: &Stamped) -> bool {
    text.quarantine().is_some() && !text.is_empty()
}

/// Where promoted copies of what `writer` writes on `issue` go.
pub fn promotion_target(writer: &Standing, issue: IssueId, parent: Option<IssueId>) -> IssueId {
    if let Some(containment) = writer.resolution.containment()
        && let Some(named) = containment.promotion_target
    {
        return named;
    }
    match writer.run() {
        Some(run) => run.parent.unwrap_or(run.issue),
        None => parent.unwrap_or(issue),
    }
}
