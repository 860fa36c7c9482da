//! Content that remembers who wrote it, and that comes out only for a named reader.
//!
//! [`Stamped`] has no accessor, no `Display` and no `Debug`, and its column is binary. The only way from
//! storage into a response is [`Stamped::show`], which applies quarantine.

use paddock_api::{
    Result,
    common::{Disposition, Preset, SourceTrust, Text},
    field::or_empty,
    reflect,
};
use paddock_store::{FromColumn, Proto, Row, Value};
use paddock_trust::{Identity, IssueId, Standing};
use prost::Message;

/// What a standard agent gets in place of untrusted text.
pub const WITHHELD: &str = "[withheld: untrusted text, until a person promotes it]";

/// Text, or a message that holds text.
pub trait Content: Message + Default + Clone {
    /// A copy whose control characters cannot act on a terminal or mislead the eye.
    fn inert(&self) -> Result<Self>;
}

impl Content for String {
    fn inert(&self) -> Result<Self> {
        Ok(paddock_text::inert(self).into_owned())
    }
}

impl Content for paddock_api::interactions::Payload {
    fn inert(&self) -> Result<Self> {
        reflect::with_strings(self, |text| *text = paddock_text::inert(text).into_owned())
    }
}

#[derive(Clone)]
pub struct Stamped<T = String> {
    content: T,
    stamp: Option<SourceTrust>,
}

/// Stamped content as one reader may see it.
pub struct Shown<T> {
    /// `None` when it is withheld.
    pub content: Option<T>,
    pub stamp: Option<SourceTrust>,
}

#[derive(Message)]
struct Stored {
    #[prost(bytes = "vec", tag = "1")]
    content: Vec<u8>,
    #[prost(message, optional, tag = "2")]
    stamp: Option<SourceTrust>,
}

impl<T: Content> Stamped<T> {
    /// Content that `author` wrote on `issue`.
    pub fn by(author: &Standing, issue: IssueId, content: T) -> Self {
        let stamp = author.writes_untrusted_text().then(|| SourceTrust {
            preset: author
                .run()
                .and(author.resolution.preset())
                .map_or(Preset::LowTrustReview, Into::into)
                .into(),
            disposition: Disposition::Quarantined.into(),
            source_issue_id: author.run().map_or(issue, |run| run.issue).to_string(),
            source_run_id: or_empty(author.run().map(|run| run.id)),
            source_agent_id: or_empty(author.agent()),
            source_key_id: or_empty(author.run().is_none().then(|| author.actor().id)),
        });
        Self { content, stamp }
    }

    /// Content that came out of a run that cannot speak for itself, such as one that has ended.
    pub fn from_run(run: SourceTrust, content: T) -> Self {
        Self { content, stamp: Some(SourceTrust { disposition: Disposition::Quarantined.into(), ..run }) }
    }

    /// The cleaned copy that a person made of this. It records where it came from, and anyone may read it.
    pub fn promote(&self, _: &crate::Permit<paddock_trust::table::Promote>, cleaned: T) -> Self {
        let stamp = self
            .stamp
            .clone()
            .map(|origin| SourceTrust { disposition: Disposition::Promoted.into(), ..origin });
        Self { content: cleaned, stamp }
    }

    /// The stamp, if this is in quarantine. A disposition that this version does not know counts as that.
    pub fn quarantine(&self) -> Option<&SourceTrust> {
        self.stamp.as_ref().filter(|stamp| stamp.disposition() != Disposition::Promoted)
    }

    /// `reader` has already been allowed to read whatever holds this content.
    pub fn show(&self, reader: &Standing) -> Result<Shown<T>> {
        let content = match (self.quarantine(), &reader.identity) {
            (None, _) => Some(self.content.clone()),
            (Some(_), Identity::Person { .. }) => Some(self.content.inert()?),
            (Some(stamp), Identity::Bridge { key, .. }) if stamp.source_key_id == key.to_string() => {
                Some(self.content.clone())
            }
            (Some(stamp), Identity::Run(run)) if stamp.source_run_id == run.id.to_string() => {
                Some(self.content.clone())
            }
            (Some(_), _) => reader.is_exposed_run().then(|| self.content.clone()),
        };
        Ok(Shown { content, stamp: self.stamp.clone() })
    }
}

impl Stamped {
    pub fn text(&self, reader: &Standing) -> Result<Option<Text>> {
        let Shown { content, stamp } = self.show(reader)?;
        Ok(Some(Text {
            withheld: content.is_none(),
            text: content.unwrap_or_else(|| WITHHELD.into()),
            source_trust: stamp,
        }))
    }

    pub fn is_empty(&self) -> bool {
        self.content.is_empty()
    }
}

impl<T: Content> From<&Stamped<T>> for Value {
    fn from(stamped: &Stamped<T>) -> Self {
        Proto(&Stored { content: stamped.content.encode_to_vec(), stamp: stamped.stamp.clone() }).into()
    }
}

impl<T: Content> FromColumn for Stamped<T> {
    fn read(row: &Row, column: &str) -> Result<Option<Self>> {
        let Some(bytes) = Vec::<u8>::read(row, column)? else { return Ok(None) };
        let read = || {
            let stored = Stored::decode(bytes.as_slice())?;
            Ok(Some(Self { content: T::decode(stored.content.as_slice())?, stamp: stored.stamp }))
        };
        read().map_err(|error: prost::DecodeError| paddock_api::Error::internal(error))
    }
}
