//! Applies bindings, and finds those that a run may use.

use paddock_api::{
    Channel, Result, field,
    secrets::{self as pb, ApplyBindingsRequest, ApplyBindingsResponse},
};
use paddock_guard::{Call, Permit, Reply, Write, begin};
use paddock_trust::table::{ManageSecrets, MatchRoutes, Mode, UseSecret};
use tonic::Response;

use crate::{
    rules::{self, BindingSpec, RunTargets},
    store::{bindings, secrets},
};

/// Removes the bindings that `request` names, and stores `specs`, all or none.
pub async fn apply(
    policy: &Channel,
    call: &Call,
    permit: &Permit<ManageSecrets>,
    specs: &[BindingSpec],
    request: &ApplyBindingsRequest,
) -> Reply<ApplyBindingsResponse> {
    // A dry run comes before the agents, projects and environments of the same apply exist.
    if !request.validate_only && !specs.is_empty() {
        let mut policy = call.forward(policy).grants();
        policy.check_targets(rules::targets_of(specs)).await?;
    }

    let mut tx = begin!(permit, *request);
    for id in &request.remove_ids {
        bindings::remove(&mut tx, field::id("remove_ids", id)?).await?;
    }
    let mut response = ApplyBindingsResponse::default();
    for spec in specs {
        let stored = put(&mut tx, spec)
            .await
            .map_err(|error| error.about(format_args!("binding `{}`", spec.name)))?;
        response.bindings.push(stored);
    }
    if request.validate_only {
        // The transaction is dropped, which rolls it back.
        return Ok(Response::new(response));
    }
    tx.reply(response).await
}

async fn put(tx: &mut Write<'_, ManageSecrets>, spec: &BindingSpec) -> Result<pb::Binding> {
    let latest = secrets::latest_version(tx, spec.secret).await?;
    spec.check_version(latest)?;
    let stored = bindings::put(tx, spec).await?;
    spec.check_id(&stored)?;
    Ok(stored)
}

/// The brokered bindings that the calling run may use, in order of precedence.
pub async fn usable_routes(permit: &Permit<MatchRoutes>) -> Result<Vec<pb::Binding>> {
    let Some(run) = permit.standing().run() else {
        return Ok(Vec::new());
    };
    let conn = &mut permit.reader();
    let mut usable = Vec::new();
    for binding in bindings::brokered(conn, permit.company(), RunTargets::of(run)).await? {
        let action = UseSecret {
            mode: Mode::Brokered,
            binding: Some(binding.bound),
        };
        if permit.also_allows(&action, None) {
            usable.push(binding.message);
        }
    }
    Ok(usable)
}
