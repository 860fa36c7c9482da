//! The options for signing in through an identity provider.

use std::path::PathBuf;

use anyhow::{Context, Result};
use paddock_host::OidcSettings;
use paddock_trust::Role;

#[derive(clap::Args)]
#[command(next_help_heading = "Single sign-on (policy service only)")]
pub struct OidcOptions {
    /// The issuer URL of an OpenID Connect provider. If the client has a secret, put it in the file
    /// `oidc.secret` in the key directory
    #[arg(long, env = "PADDOCK_OIDC_ISSUER", value_name = "URL")]
    #[arg(requires = "oidc_client_id")]
    oidc_issuer: Option<String>,

    /// Paddock's client id at the provider
    #[arg(long, env = "PADDOCK_OIDC_CLIENT_ID", value_name = "ID")]
    #[arg(requires = "oidc_issuer")]
    oidc_client_id: Option<String>,

    /// Give the members of a group the role viewer, approver or admin. Repeat it for each group
    #[arg(long, env = "PADDOCK_OIDC_ROLE", value_name = "GROUP=ROLE")]
    #[arg(value_delimiter = ';', value_parser = group_and_role, requires = "oidc_issuer")]
    oidc_role: Vec<(String, Role)>,

    /// The claim that lists a person's groups, given as a name or as a JSON pointer
    #[arg(long, env = "PADDOCK_OIDC_GROUPS_CLAIM", value_name = "NAME")]
    #[arg(default_value = "groups")]
    oidc_groups_claim: String,

    /// The scopes to request from the provider
    #[arg(long, env = "PADDOCK_OIDC_SCOPES", value_name = "SCOPES")]
    #[arg(default_value = "openid profile email")]
    oidc_scopes: String,

    /// The CA certificate to verify the provider with [default: the system's CAs]
    #[arg(long, env = "PADDOCK_OIDC_CA", value_name = "PEM")]
    oidc_ca: Option<PathBuf>,
}

impl OidcOptions {
    pub fn settings(&self) -> Option<OidcSettings> {
        Some(OidcSettings {
            issuer: self.oidc_issuer.clone()?,
            client_id: self.oidc_client_id.clone()?,
            scopes: self.oidc_scopes.clone(),
            groups_claim: self.oidc_groups_claim.clone(),
            roles: self.oidc_role.clone(),
            authority: self.oidc_ca.clone(),
        })
    }
}

/// Parses `GROUP=ROLE`. It splits at the last `=`, because a group's name can contain one.
fn group_and_role(text: &str) -> Result<(String, Role)> {
    const EXPECTED: &str = "expected a group, `=`, and viewer, approver or admin";
    let (group, role) = text.rsplit_once('=').context(EXPECTED)?;
    let role = role.trim().to_lowercase().parse().ok().context(EXPECTED)?;
    Ok((group.trim().to_owned(), role))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_name_may_contain_an_equals_sign() {
        let parsed = group_and_role("cn=ops,dc=example = Admin").unwrap();
        assert_eq!(parsed, ("cn=ops,dc=example".to_owned(), Role::Admin));
        assert!(group_and_role("ops=owner").is_err());
        assert!(group_and_role("admin").is_err());
    }
}
