//! One id type for each kind of thing, so that one cannot stand in for another.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use uuid::{Uuid, fmt::Hyphenated};

/// The text was not a UUID in its hyphenated form.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("expected a UUID such as 0190b5c2-7e3a-7c11-9d55-3f1c2a4b6d80")]
pub struct NotAnId;

/// What every id type can do.
pub trait Id: Copy + Ord + fmt::Display + FromStr<Err = NotAnId> {
    /// An id that nothing has, and that nothing can be created with.
    ///
    /// It is only for handing the decision table a target that does not exist, so that the refusal
    /// is the same as for one that the caller may not see. Anywhere else, use an `Option`.
    const NONEXISTENT: Self;

    fn from_bytes(bytes: [u8; 16]) -> Self;

    /// A fresh id. Later ids sort after earlier ones.
    fn generate() -> Self {
        Self::from_bytes(Uuid::now_v7().into_bytes())
    }

    /// The id that a digest stands for.
    fn derived(digest: [u8; 16]) -> Self {
        Self::from_bytes(
            uuid::Builder::from_custom_bytes(digest)
                .into_uuid()
                .into_bytes(),
        )
    }

    /// Reads the id of an action's target. Malformed text gives [`Id::NONEXISTENT`]. So the caller
    /// is authorized before the request is validated, and learns no more than from an unused id.
    fn target(text: &str) -> Self {
        text.parse().unwrap_or(Self::NONEXISTENT)
    }
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(Uuid);

        impl Id for $name {
            const NONEXISTENT: Self = Self(Uuid::max());

            fn from_bytes(bytes: [u8; 16]) -> Self {
                Self(Uuid::from_bytes(bytes))
            }
        }

        impl $name {
            /// The same id, for a field that holds ids of several kinds.
            pub fn any(self) -> AnyId {
                AnyId(self.0)
            }
        }

        impl FromStr for $name {
            type Err = NotAnId;

            fn from_str(text: &str) -> Result<Self, NotAnId> {
                text.parse::<Hyphenated>().map(|id| Self(id.into_uuid())).map_err(|_| NotAnId)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.as_hyphenated().fmt(f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }
    )*};
}

ids! {
    /// An id whose kind is recorded beside it.
    AnyId,
    AgentId,
    BindingId,
    CardId,
    CompanyId,
    EnvironmentId,
    IssueId,
    KeyId,
    PersonId,
    ProjectId,
    RunId,
    SecretId,
    StepId,
}

impl AnyId {
    /// The id with this number, for the few that are constants.
    pub const fn from_u128(number: u128) -> Self {
        Self(Uuid::from_u128(number))
    }
}
