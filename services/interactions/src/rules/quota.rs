//! The limit on how many cards an untrusted run can put in front of people.

use std::time::Duration;

use paddock_api::{Error, Result};
use paddock_trust::Reason;

/// The most unanswered cards that one untrusted run may have, with the work that it creates.
const MAX_UNANSWERED: u32 = 100;

/// How long a withdrawn or expired card still counts as unanswered, since people were told of it.
pub const UNANSWERED_COUNTS_FOR: Duration = Duration::from_secs(24 * 60 * 60);

/// Refuses a new card of a run that has `unanswered` cards already, if that is the limit.
pub fn check_unanswered(unanswered: u32) -> Result<()> {
    if unanswered < MAX_UNANSWERED {
        return Ok(());
    }
    let message = format!(
        "an untrusted run may have {MAX_UNANSWERED} cards that nobody has answered, \
         and this is one more"
    );
    Err(Error::new(Reason::LimitExceeded, message).next("wait until one of them is answered"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hundredth_card_is_the_last() {
        assert!(check_unanswered(99).is_ok());
        let refusal = check_unanswered(100).unwrap_err();
        assert_eq!(refusal.reason, Reason::LimitExceeded);
    }
}
