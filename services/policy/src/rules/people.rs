//! Companies, and the people in them.

use paddock_api::{Error, Result, field, policy as pb};
use paddock_trust::{CompanyId, PersonId, Reason, Role};

/// The name of the person that each company starts with.
pub const FIRST_ADMIN: &str = "admin";

pub struct Company {
    pub name: String,
    /// Whether the operator belongs to it.
    pub is_operators: bool,
}

/// Whose company a new one is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tenancy {
    /// It is the installation's first, and its first admin is the operator.
    Operator,
    Tenant,
}

/// Names a person, and the company in which to look for them.
#[derive(Clone, Copy)]
pub struct PersonRef {
    pub company: CompanyId,
    pub id: PersonId,
}

pub struct Person {
    pub id: PersonId,
    pub name: String,
    pub role: Role,
    pub disabled: bool,
    /// Whether this is the one person who runs the installation.
    pub operator: bool,
    pub version: i64,
}

impl Person {
    /// Refuses a change that has left the operator anything but an enabled admin.
    pub fn check_operator_is_admin(&self) -> Result<()> {
        if self.operator && (self.disabled || self.role != Role::Admin) {
            let error = Error::new(Reason::LastAdmin, "the operator is always an admin");
            return Err(error.next("revoke its keys instead"));
        }
        Ok(())
    }

    pub fn check_may_sign_in(&self) -> Result<()> {
        if self.disabled {
            let error = Error::new(Reason::SignInRefused, "this person is disabled");
            return Err(error.next("have an admin enable them"));
        }
        Ok(())
    }
}

impl From<Person> for pb::Person {
    fn from(person: Person) -> Self {
        Self {
            id: person.id.to_string(),
            name: person.name,
            role: pb::Role::from(person.role).into(),
            disabled: person.disabled,
            operator: person.operator,
            etag: person.version.to_string(),
        }
    }
}

/// A person as an admin wants them.
pub struct PersonSpec<'a> {
    pub name: &'a str,
    pub role: Role,
    pub disabled: bool,
    pub etag: &'a str,
}

impl<'a> PersonSpec<'a> {
    pub fn parse(person: Option<&'a pb::Person>) -> Result<Self> {
        let person = field::required("person", person)?;
        Ok(Self {
            name: field::name("person.name", &person.name)?,
            role: field::required("person.role", person.role().known())?,
            disabled: person.disabled,
            etag: &person.etag,
        })
    }
}

#[cfg(test)]
mod tests {
    use paddock_trust::Id;

    use super::*;

    #[test]
    fn only_the_operator_must_stay_an_enabled_admin() {
        let mut person = Person {
            id: Id::generate(),
            name: "ada".into(),
            role: Role::Viewer,
            disabled: false,
            operator: false,
            version: 1,
        };
        assert!(person.check_operator_is_admin().is_ok());
        person.operator = true;
        assert!(person.check_operator_is_admin().is_err());
        person.role = Role::Admin;
        assert!(person.check_operator_is_admin().is_ok());
        person.disabled = true;
        assert!(person.check_operator_is_admin().is_err());
    }
}
