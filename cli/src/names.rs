//! Looks up ids by name, so that people can give names where the API takes ids.

use anyhow::Result;
use paddock_api::{
    Channel, Error, all,
    policy::{
        ListAgentsRequest, ListCompaniesRequest, ListEnvironmentsRequest, ListPeopleRequest,
        ListProjectsRequest,
    },
    secrets::{ListBindingsRequest, ListSecretsRequest},
};
use paddock_trust::{AnyId, Reason};

/// Defines the function `$kind`, which finds an id by listing things with a filter on their name.
macro_rules! lookup {
    ($kind:ident: $client:ident.$method:ident($request:ident).$items:ident) => {
        /// Returns the id for a name. An id is returned as it is, and no name gives an empty id.
        pub async fn $kind(api: &Channel, name: impl Into<Option<String>>) -> Result<String> {
            let kind = stringify!($kind);
            let name = name.into().unwrap_or_default();
            if name.is_empty() || name.parse::<AnyId>().is_ok() {
                return Ok(name);
            }
            let request = $request {
                name: name.clone(),
                ..Default::default()
            };
            let response = api.$client().$method(request).await;
            let response = response.map_err(|status| lookup_failed(kind, status.into()))?;
            match response.into_inner().$items.pop() {
                Some(found) => Ok(found.id),
                None => Err(Error::not_found(&format!("{kind} as `{name}`")).into()),
            }
        }
    };
}

lookup!(agent: config.list_agents(ListAgentsRequest).agents);
lookup!(project: config.list_projects(ListProjectsRequest).projects);
lookup!(environment: config.list_environments(ListEnvironmentsRequest).environments);
lookup!(person: access.list_people(ListPeopleRequest).people);
lookup!(secret: secrets.list_secrets(ListSecretsRequest).secrets);
lookup!(binding: secrets.list_bindings(ListBindingsRequest).bindings);

fn lookup_failed(kind: &str, error: Error) -> Error {
    if error.reason != Reason::ActionNotPermitted {
        return error;
    }
    error.next(format!(
        "this caller cannot look up names, so give the {kind}'s id"
    ))
}

/// Returns the id of each company. Each must be one that the caller can list.
pub async fn companies(api: &Channel, names_or_ids: &[String]) -> Result<Vec<String>> {
    if names_or_ids.is_empty() {
        return Ok(Vec::new());
    }
    let request = ListCompaniesRequest::default();
    let companies = all!(api.access(), list_companies, request, companies);
    let mut ids = Vec::new();
    for given in names_or_ids {
        let found = companies
            .iter()
            .find(|company| company.name == *given || company.id.eq_ignore_ascii_case(given));
        let Some(company) = found else {
            let error = Error::not_found(&format!("company as `{given}` for this key"));
            return Err(error.next("see `paddock company list`").into());
        };
        ids.push(company.id.clone());
    }
    Ok(ids)
}
