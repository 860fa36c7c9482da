//! The options for signing in through an identity provider.

use std::path::PathBuf;

use anyhow::{Context, Result};
use paddock_policy::OidcSettings;
use paddock_trust::Role;

#[derive(clap::Args)]
#[command(next_help_heading = "Single sign-on, for policy")]
pub struct Oidc {
    /// An OpenID Connect provider. The client's secret, if it has one, is `oidc.secret` in the key directory
    #[arg(
        long,
        env = "PADDOCK_OIDC_ISSUER",
        value_name = "URL",
        requires = "oidc_client_id"
    )]
    oidc_issuer: Option<String>,
    /// What the provider calls Paddock
    #[arg(
        long,
        env = "PADDOCK_OIDC_CLIENT_ID",
        value_name = "ID",
        requires = "oidc_issuer"
    )]
    oidc_client_id: Option<String>,
    /// Give a group's members viewer, approver or admin. Repeat it for each group
    #[arg(long, env = "PADDOCK_OIDC_ROLE", value_name = "GROUP=ROLE", value_delimiter = ';', value_parser = role, requires = "oidc_issuer")]
    oidc_role: Vec<(String, Role)>,
    /// The claim that lists a person's groups, or a JSON pointer to it
    #[arg(
        long,
        env = "PADDOCK_OIDC_GROUPS_CLAIM",
        value_name = "NAME",
        default_value = "groups"
    )]
    oidc_groups_claim: String,
    /// What the provider is asked for
    #[arg(
        long,
        env = "PADDOCK_OIDC_SCOPES",
        value_name = "SCOPES",
        default_value = "openid profile email"
    )]
    oidc_scopes: String,
    /// The authority that signed the provider's certificate [default: the system's]
    #[arg(long, env = "PADDOCK_OIDC_CA", value_name = "PEM")]
    oidc_ca: Option<PathBuf>,
}

/// A group's name can have `=` in it.
fn role(text: &str) -> Result<(String, Role)> {
    let read = text.rsplit_once('=').and_then(|(group, role)| {
        Some((
            group.trim().to_owned(),
            role.trim().to_lowercase().parse().ok()?,
        ))
    });
    read.context("expected a group, `=`, and viewer, approver or admin")
}

impl Oidc {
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
