//! Content that remembers who wrote it, and that comes out only for a named reader.
//!
//! [`Stamped`] has no accessor, no `Display` and no `Debug`, and its column is binary. The only way
//! from storage into a response is [`Stamped::show`], which applies quarantine.

use paddock_api::{
    Error, Result,
    common::{Disposition, Preset, SourceTrust, Text},
    field::or_empty,
    reflect,
};
use paddock_keys::Keyring;
use paddock_store::{Cell, FromColumn, SqlType, ToColumn, Value};
use paddock_trust::{AnyId, Identity, IssueId, Reader, Reason, Standing};
use prost::Message;
use secrecy::ExposeSecret;

/// What a standard agent gets in place of untrusted text.
pub const WITHHELD: &str = "[withheld: untrusted text, until a person promotes it]";

pub const UNREADABLE: &str = "this was sealed under a key that the service no longer has";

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

macro_rules! messages {
    ($($message:ty),*) => {$(
        impl Content for $message {
            fn inert(&self) -> Result<Self> {
                reflect::with_strings(self, |text| *text = paddock_text::inert(text).into_owned())
            }
        }
    )*};
}

messages!(
    paddock_api::interactions::Payload,
    paddock_api::interactions::Outcome,
    paddock_api::runs::Review
);

/// Content, with a stamp that says where it came from if its author was untrusted.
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
    /// Content that `author` wrote on `issue`. It is in quarantine if the author is untrusted.
    pub fn by(author: &Standing, issue: IssueId, content: T) -> Self {
        if !author.writes_untrusted_text() {
            return Self::declared(content);
        }
        let mut stamp = SourceTrust {
            preset: Preset::LowTrustReview.into(),
            disposition: Disposition::Quarantined.into(),
            source_agent_id: or_empty(author.agent()),
            ..SourceTrust::default()
        };
        if let Some(run) = author.run() {
            stamp.source_issue_id = run.issue.to_string();
            stamp.source_run_id = run.id.to_string();
            if let Some(preset) = author.resolution.preset() {
                stamp.set_preset(preset.into());
            }
        } else {
            stamp.source_issue_id = issue.to_string();
            stamp.source_key_id = author.actor().id.to_string();
        }
        let stamp = Some(stamp);
        Self { content, stamp }
    }

    /// Content that an operator declared.
    pub fn declared(content: T) -> Self {
        Self {
            content,
            stamp: None,
        }
    }

    /// Content that came out of a run that cannot speak for itself, such as one that has ended.
    pub fn from_run(run: SourceTrust, content: T) -> Self {
        Self {
            content,
            stamp: Some(SourceTrust {
                disposition: Disposition::Quarantined.into(),
                ..run
            }),
        }
    }

    /// The cleaned copy that a person made of this. It records where it came from, and anyone may
    /// read it.
    pub fn promote(&self, _: &crate::Permit<paddock_trust::table::Promote>, cleaned: T) -> Self {
        let stamp = self.stamp.clone().map(|origin| SourceTrust {
            disposition: Disposition::Promoted.into(),
            ..origin
        });
        Self {
            content: cleaned,
            stamp,
        }
    }

    /// As [`Stamped::derive`], from two pieces. `other` must have been derived from this one, since
    /// only this one's stamp is kept.
    pub fn combine<U: Content>(
        &self,
        other: &Stamped<U>,
        make: impl FnOnce(&T, &U) -> Result<U>,
    ) -> Result<Stamped<U>> {
        self.derive(|content| make(content, &other.content))
    }

    /// Other content under the same stamp, for what is made from this or repeats parts of it.
    pub fn derive<U: Content>(&self, make: impl FnOnce(&T) -> Result<U>) -> Result<Stamped<U>> {
        Ok(Stamped {
            content: make(&self.content)?,
            stamp: self.stamp.clone(),
        })
    }

    /// Asks a yes-or-no question about the content, which carries none of it out.
    pub fn holds(&self, test: impl FnOnce(&T) -> bool) -> bool {
        test(&self.content)
    }

    /// The stamp, if this is in quarantine.
    pub fn quarantine(&self) -> Option<&SourceTrust> {
        self.stamp.as_ref().filter(|stamp| stamp.is_quarantined())
    }

    /// Returns the content as `reader` may see it. The reader must already have been allowed to
    /// read the issue or card that holds it.
    pub fn show(&self, reader: Reader<'_>) -> Result<Shown<T>> {
        let content = match (self.quarantine(), &reader.standing.identity) {
            (None, _) => Some(self.content.clone()),
            (Some(_), Identity::Person { .. }) => Some(self.content.inert()?),
            (Some(stamp), Identity::Bridge { key, .. })
                if stamp.source_key_id == key.to_string() =>
            {
                Some(self.content.clone())
            }
            (Some(stamp), Identity::Run(run)) if stamp.source_run_id == run.id.to_string() => {
                Some(self.content.clone())
            }
            (Some(_), _) => reader.may_read_raw().then(|| self.content.clone()),
        };
        Ok(Shown {
            content,
            stamp: self.stamp.clone(),
        })
    }
}

impl Stamped {
    pub fn text(&self, reader: Reader<'_>) -> Result<Option<Text>> {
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

/// The stored forms. A payload is sealed, and tied to the id of what holds it.
impl<T: Content> Stamped<T> {
    fn encode(&self) -> Vec<u8> {
        Stored {
            content: self.content.encode_to_vec(),
            stamp: self.stamp.clone(),
        }
        .encode_to_vec()
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let stored = Stored::decode(bytes).map_err(Error::internal)?;
        Ok(Self {
            content: T::decode(stored.content.as_slice()).map_err(Error::internal)?,
            stamp: stored.stamp,
        })
    }

    /// About how many bytes it takes to store.
    pub fn stored_len(&self) -> usize {
        self.content.encoded_len() + self.stamp.as_ref().map_or(0, Message::encoded_len)
    }

    /// Encrypts it for storage. It can be unsealed only with the same `holder`.
    pub fn seal(&self, keys: &Keyring, holder: AnyId) -> Result<Vec<u8>> {
        let sealed = keys.seal(&self.encode(), &[holder.to_string().as_bytes()]);
        sealed.map_err(Error::internal)
    }

    pub fn unseal(sealed: &[u8], keys: &Keyring, holder: AnyId) -> Result<Self> {
        let opened = keys.open(sealed, &[holder.to_string().as_bytes()]);
        Self::decode(
            opened
                .map_err(|_| Error::new(Reason::SecretUnreadable, UNREADABLE))?
                .expose_secret(),
        )
    }

    /// As [`Stamped::unseal`], but gives `stand_in` if the key is gone. Use it for a part of
    /// something that must still be listed then.
    pub fn unseal_or(sealed: &[u8], keys: &Keyring, holder: AnyId, stand_in: T) -> Result<Self> {
        match Self::unseal(sealed, keys, holder) {
            Err(error) if error.reason == Reason::SecretUnreadable => Ok(Self::declared(stand_in)),
            opened => opened,
        }
    }
}

impl<T: Content> ToColumn for &Stamped<T> {
    const SQL_TYPE: SqlType = SqlType::Bytes;

    fn into_value(self) -> Value {
        self.encode().into_value()
    }
}

impl<T: Content> ToColumn for Stamped<T> {
    const SQL_TYPE: SqlType = SqlType::Bytes;

    fn into_value(self) -> Value {
        self.encode().into_value()
    }
}

impl<T: Content> FromColumn for Stamped<T> {
    const SQL_TYPE: SqlType = SqlType::Bytes;

    fn from_cell(cell: Cell<'_>) -> Option<Self> {
        match cell {
            Cell::Bytes(bytes) => Self::decode(bytes).ok(),
            _ => None,
        }
    }
}
