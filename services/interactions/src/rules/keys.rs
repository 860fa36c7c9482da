//! The two keys that a creator may give a card. Only their digests are stored, because the words
//! are the creator's own and may be untrusted.

use paddock_api::{Result, field};
use paddock_trust::StepId;

/// The target key of a card that is about its issue's title and description.
const ISSUE_TARGET: &str = "issue";
const MAX_KEY: usize = 256;

pub type KeyDigest = [u8; 32];

/// The digests of a new card's keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyDigests {
    /// A second card on the issue with this key is a repeat of the first.
    pub idempotency: Option<KeyDigest>,
    /// Names what the card asks about. A new card supersedes its creator's others on that target.
    pub target: Option<KeyDigest>,
}

impl KeyDigests {
    /// Digests the keys of a request. An empty key is no key.
    pub fn parse(idempotency_key: &str, target_key: &str) -> Result<Self> {
        Ok(Self {
            idempotency: parse_key("idempotency_key", idempotency_key)?,
            target: parse_key("target_key", target_key)?,
        })
    }

    /// The keys of a step's card. The digest has two parts and that of a creator's own key has
    /// one, so no creator can take a step's key first.
    pub fn for_step(step: StepId) -> Self {
        let digest = paddock_keys::digest(&[b"step", step.to_string().as_bytes()]);
        Self {
            idempotency: Some(digest),
            target: None,
        }
    }

    /// The target digest of the cards that are about their issue's title and description.
    pub fn issue_target() -> KeyDigest {
        digest(ISSUE_TARGET)
    }
}

fn parse_key(name: &str, key: &str) -> Result<Option<KeyDigest>> {
    let key = field::text(name, key, MAX_KEY)?;
    Ok(field::given(key).map(digest))
}

fn digest(key: &str) -> KeyDigest {
    paddock_keys::digest(&[key.as_bytes()])
}

#[cfg(test)]
mod tests {
    use paddock_trust::Id;

    use super::*;

    #[test]
    fn an_empty_key_is_no_key_and_a_long_one_is_refused() {
        assert_eq!(KeyDigests::parse("", "").unwrap(), KeyDigests::default());
        assert!(KeyDigests::parse(&"k".repeat(MAX_KEY), "").is_ok());
        assert!(KeyDigests::parse(&"k".repeat(MAX_KEY + 1), "").is_err());
    }

    #[test]
    fn the_word_issue_names_the_issue_as_the_target() {
        let keys = KeyDigests::parse("", "issue").unwrap();
        assert_eq!(keys.target, Some(KeyDigests::issue_target()));
    }

    #[test]
    fn no_creator_can_spell_the_key_of_a_step() {
        let step = StepId::generate();
        let guessed = KeyDigests::parse(&format!("step{step}"), "").unwrap();
        assert_ne!(guessed, KeyDigests::for_step(step));
    }
}
