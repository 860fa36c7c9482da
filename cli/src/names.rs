//! Lets people use names where the API takes ids.

use anyhow::Result;
use paddock_api::{Channel, Error, policy, secrets};
use paddock_trust::{AnyId, Reason};

macro_rules! lookups {
    ($($kind:ident: $client:ident.$method:ident($package:ident::$request:ident).$items:ident;)*) => {$(
        /// An id passes as it is, and so does nothing at all.
        pub async fn $kind(api: &Channel, name: impl Into<Option<String>>) -> Result<String> {
            let name = name.into().unwrap_or_default();
            if name.is_empty() || name.parse::<AnyId>().is_ok() {
                return Ok(name);
            }
            let missing = Error::not_found(&format!("{} as `{name}`", stringify!($kind)));
            let found = api.$client().$method($package::$request { name, ..Default::default() }).await;
            let found = found.map_err(Error::from).map_err(|error| match error.reason {
                Reason::ActionNotPermitted => error.next(concat!("this caller cannot look up names, so give the ", stringify!($kind), "'s id")),
                _ => error,
            })?;
            Ok(found.into_inner().$items.pop().ok_or(missing)?.id)
        }
    )*};
}

lookups! {
    agent: config.list_agents(policy::ListAgentsRequest).agents;
    project: config.list_projects(policy::ListProjectsRequest).projects;
    environment: config.list_environments(policy::ListEnvironmentsRequest).environments;
    person: access.list_people(policy::ListPeopleRequest).people;
    secret: secrets.list_secrets(secrets::ListSecretsRequest).secrets;
    binding: secrets.list_bindings(secrets::ListBindingsRequest).bindings;
}

/// The id of each company, which must exist and be one that the caller may name.
pub async fn companies(api: &Channel, given: &[String]) -> Result<Vec<String>> {
    if given.is_empty() {
        return Ok(Vec::new());
    }
    let request = policy::ListCompaniesRequest::default();
    let known = paddock_api::all!(api.access(), list_companies, request, companies);
    let id = |name: &String| {
        let found = known
            .iter()
            .find(|company| company.name == *name || company.id.eq_ignore_ascii_case(name));
        let missing = || {
            Error::not_found(&format!("company as `{name}` for this key"))
                .next("see `paddock company list`")
        };
        Ok(found.ok_or_else(missing)?.id.clone())
    };
    given.iter().map(id).collect()
}
