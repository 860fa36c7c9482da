//! The documents of issues.
//!
//! A name is its writer's text like any other, so it is stamped, and is found by its digest.

use paddock_api::{Error, Result, Time, field, runs as pb};
use paddock_guard::Stamped;
use paddock_trust::{Actor, AnyId, IssueId, Reader};

/// The most revisions that all of an issue's documents may have together.
const MAX_REVISIONS: u32 = 1_000;

/// A document's name, after it has been checked.
pub struct DocumentName<'a> {
    pub text: &'a str,
    pub digest: [u8; 32],
}

impl<'a> DocumentName<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        field::name("name", text)?;
        Ok(Self {
            text,
            digest: paddock_keys::digest(&[text.as_bytes()]),
        })
    }
}

/// One revision of a document.
pub struct Document {
    pub id: AnyId,
    pub issue: IssueId,
    pub name: Stamped,
    pub revision: u32,
    /// A list leaves it out.
    pub body: Option<Stamped>,
    pub author: Actor,
    pub created: Time,
}

impl Document {
    pub fn message(&self, reader: Reader<'_>) -> Result<pb::Document> {
        let body = match &self.body {
            Some(body) => body.text(reader)?,
            None => None,
        };
        Ok(pb::Document {
            id: self.id.to_string(),
            issue_id: self.issue.to_string(),
            name: self.name.text(reader)?,
            revision: self.revision,
            body,
            author: Some(self.author.into()),
            create_time: Some(self.created.into()),
        })
    }
}

/// Checks that an issue which has `stored` revisions may have one more.
pub fn check_revision_limit(stored: u32) -> Result<()> {
    if stored >= MAX_REVISIONS {
        return Err(Error::too_large(
            "the issue's documents",
            MAX_REVISIONS as usize,
            "revisions",
        ));
    }
    Ok(())
}
