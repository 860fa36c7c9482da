//! Sign-in codes and sessions.
//!
//! A person's key makes a sign-in code, which a browser exchanges once for a session. A session is
//! a short-lived key, and it lives no longer than the key that made its code.

use std::time::Duration;

use paddock_api::{Error, Result, Time};
use paddock_trust::{CompanyId, KeyId, PersonId, Reason, Role};
use secrecy::SecretString;

use super::{ApiKey, KeyStatus, Person};

pub const CODE_LIFETIME: Duration = Duration::from_secs(10 * 60);
const SESSION_LIFETIME: Duration = Duration::from_secs(12 * 60 * 60);

/// A session that has just been opened.
pub struct Session {
    pub company: CompanyId,
    pub person: Person,
    pub key: ApiKey,
    pub token: SecretString,
}

/// A sign-in code that has just been used up.
pub struct SignInCode {
    /// Whom it signs in.
    pub person: PersonId,
    /// The key that made it.
    pub maker: KeyId,
}

/// The key that made a sign-in code, and its owner, as they are now.
pub struct CodeMaker {
    pub key: KeyId,
    pub status: KeyStatus,
    pub person: PersonId,
    pub role: Role,
}

impl CodeMaker {
    /// Checks that the key could still make a code for `person`: it works, and is their own or an
    /// admin's.
    pub fn check_may_sign_in(&self, person: PersonId, now: Time) -> Result<()> {
        let is_live = self.status.check_live(now).is_ok();
        let is_entitled = self.person == person || self.role == Role::Admin;
        if is_live && is_entitled {
            Ok(())
        } else {
            Err(bad_code())
        }
    }
}

/// When a session that opens at `now` ends. One from an identity provider has no `maker`.
pub fn session_expiry(maker: Option<&CodeMaker>, now: Time) -> Time {
    let full_lifetime = now + SESSION_LIFETIME;
    match maker.and_then(|maker| maker.status.expires) {
        Some(maker_expires) => maker_expires.min(full_lifetime),
        None => full_lifetime,
    }
}

/// The one error for every code that does not work, so that it tells a guesser nothing.
pub fn bad_code() -> Error {
    let message = "that code is wrong, has been used, or is too old";
    Error::new(Reason::SignInRefused, message).next("make another with `paddock console`")
}

#[cfg(test)]
mod tests {
    use paddock_trust::Id;

    use super::*;

    fn maker(role: Role) -> CodeMaker {
        CodeMaker {
            key: Id::generate(),
            status: KeyStatus {
                expires: Some(Time(100)),
                ..KeyStatus::default()
            },
            person: Id::generate(),
            role,
        }
    }

    #[test]
    fn only_a_live_key_of_an_admin_signs_in_someone_else() {
        let other = PersonId::generate();
        let approver = maker(Role::Approver);
        assert!(approver.check_may_sign_in(approver.person, Time(0)).is_ok());
        assert!(approver.check_may_sign_in(other, Time(0)).is_err());

        let admin = maker(Role::Admin);
        assert!(admin.check_may_sign_in(other, Time(0)).is_ok());
        assert!(admin.check_may_sign_in(other, Time(100)).is_err());
    }

    #[test]
    fn a_session_lasts_twelve_hours_or_as_long_as_its_maker() {
        let twelve_hours = Time(0) + Duration::from_secs(43_200);
        assert_eq!(session_expiry(None, Time(0)), twelve_hours);
        let maker = maker(Role::Admin);
        assert_eq!(session_expiry(Some(&maker), Time(0)), Time(100));
    }
}
