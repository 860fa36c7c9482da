//! Reads a person's subject, name and role from verified claims.

use paddock_api::field;
use paddock_trust::Role;
use serde_json::Value;

use super::OidcSettings;

/// Leaves room for the suffix that a person gets if their name is taken.
const MAX_NAME: usize = 54;
/// The claims that may hold a name, best first.
const NAME_CLAIMS: [&str; 3] = ["preferred_username", "email", "name"];

/// The provider's own id for the person, if it is one that can be stored.
pub fn subject(claims: &Value) -> Option<&str> {
    let subject = claims["sub"].as_str();
    subject.filter(|subject| !subject.is_empty() && !subject.contains('\0'))
}

/// The claim with the person's groups: a list, a single group, or null.
pub fn groups<'a>(claims: &'a Value, settings: &OidcSettings) -> &'a Value {
    let claim = &settings.groups_claim;
    claims.pointer(claim).unwrap_or(&claims[claim])
}

/// The highest role that any of the person's groups gives.
pub fn role(claims: &Value, settings: &OidcSettings) -> Option<Role> {
    let own_groups = match groups(claims, settings) {
        Value::Array(list) => list.as_slice(),
        single => std::slice::from_ref(single),
    };
    let mut highest = None;
    for (group, role) in &settings.roles {
        if own_groups.iter().any(|own| own == group) {
            highest = highest.max(Some(*role));
        }
    }
    highest
}

/// A valid name that is as near as can be to what the provider calls the person.
pub fn name(claims: &Value) -> String {
    let given = NAME_CLAIMS.iter().find_map(|claim| claims[claim].as_str());
    let given = given.unwrap_or_default().to_lowercase();
    let name: String = given
        .chars()
        .skip_while(|c| !c.is_ascii_alphanumeric())
        .map(name_character)
        .take(MAX_NAME)
        .collect();
    if field::name("name", &name).is_ok() {
        name
    } else {
        "person".into()
    }
}

fn name_character(c: char) -> char {
    if c.is_ascii_alphanumeric() || "._".contains(c) {
        c
    } else {
        '-'
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_claim_gives_a_valid_name() {
        for (given, expected) in [
            ("Ab.C@example.com", "ab.c-example.com"),
            ("<b>", "b-"),
            ("文", "person"),
            ("0190b5c2-7e3a-7c11-9d55-3f1c2a4b6d80", "person"),
        ] {
            assert_eq!(name(&json!({"email": given})), expected);
        }
    }

    #[test]
    fn a_person_gets_the_highest_role_of_their_groups() {
        let mut settings = OidcSettings {
            groups_claim: "groups".into(),
            roles: vec![("ops".into(), Role::Admin), ("all".into(), Role::Viewer)],
            ..OidcSettings::default()
        };
        let both = json!({"groups": ["all", "ops"]});
        assert_eq!(role(&both, &settings), Some(Role::Admin));
        let single = json!({"groups": "all"});
        assert_eq!(role(&single, &settings), Some(Role::Viewer));
        assert_eq!(role(&json!({"groups": ["other"]}), &settings), None);
        assert_eq!(role(&json!({}), &settings), None);

        settings.groups_claim = "/realm/roles".into();
        let nested = json!({"realm": {"roles": ["ops"]}});
        assert_eq!(role(&nested, &settings), Some(Role::Admin));
    }
}
