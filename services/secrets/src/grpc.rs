//! The secrets service's handlers.

use std::{ops::RangeInclusive, time::Duration};

use paddock_api::{
    Error, Result, Time, field,
    secrets::{material::Source, secret_service_server::SecretService, *},
};
use paddock_guard::{Call, Caller, Permit, Reply, begin};
use paddock_keys::Keyring;
use paddock_trust::{
    BindingId, Id, Reason, RunId, SecretId,
    table::{self, ClaimRun, ListSecrets, ManageSecrets, Operate, ReadSecretUse},
};
use prost::Message;
use tonic::{Request, Response};

use crate::{
    SecretsServer,
    broker::Wanted,
    rules,
    store::{access, bindings, secrets},
};

const MAX_BINDING_CHANGES: usize = 2_000;
const TTLS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(366 * 86_400);

/// Stands in for a value in the digest that is kept under a request id, which could else be guessed against.
fn fingerprint(material: &Material, keys: &Keyring) -> Option<Material> {
    Some(Material {
        source: Some(Source::Value(
            keys.newest()
                .tag(&[b"request", &material.encode_to_vec()])
                .into(),
        )),
    })
}

impl SecretsServer {
    /// A Vault entry is read once now, so that a mistake in its path shows here and not in a run.
    async fn usable<'a>(
        &self,
        permit: &Permit<ManageSecrets>,
        material: Option<&'a Material>,
    ) -> Result<(&'a Material, Provider)> {
        let checked = rules::check_material(material)?;
        if let Some(Source::Vault(entry)) = &checked.0.source {
            self.vault.read(permit.company(), entry).await?;
        }
        Ok(checked)
    }
}

#[tonic::async_trait]
impl SecretService for SecretsServer {
    async fn create_secret(
        &self,
        request: Request<CreateSecretRequest>,
    ) -> Reply<CreateSecretResponse> {
        let (call, mut request) = Call::split(request)?;
        let permit = self.guard.check(&call, ManageSecrets).await?;
        let material = request.material.take();
        let keys = self.master.keys()?;
        let material = self.usable(&permit, material.as_ref()).await?;
        request.material = fingerprint(material.0, &keys);
        let id = SecretId::generate();
        let name = field::name("name", &request.name)?;
        let expires = field::duration("ttl", request.ttl, TTLS)?.map(|ttl| Time::now() + ttl);

        let mut tx = begin!(permit, request);
        secrets::create(&mut tx, id, name, expires).await?;
        let secret = secrets::add_version(&mut tx, id, "", material, &keys).await?;
        tx.reply(CreateSecretResponse {
            secret: Some(secret),
        })
        .await
    }

    async fn rotate_secret(
        &self,
        request: Request<RotateSecretRequest>,
    ) -> Reply<RotateSecretResponse> {
        let (call, mut request) = Call::split(request)?;
        let permit = self.guard.check(&call, ManageSecrets).await?;
        let material = request.material.take();
        let keys = self.master.keys()?;
        let material = self.usable(&permit, material.as_ref()).await?;
        request.material = fingerprint(material.0, &keys);
        let id = field::id("secret_id", &request.secret_id)?;

        let mut tx = begin!(permit, request);
        let secret = secrets::add_version(&mut tx, id, &request.etag, material, &keys).await?;
        tx.reply(RotateSecretResponse {
            secret: Some(secret),
        })
        .await
    }

    async fn set_secret_disabled(
        &self,
        request: Request<SetSecretDisabledRequest>,
    ) -> Reply<SetSecretDisabledResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ManageSecrets).await?;
        let id = field::id("secret_id", &request.secret_id)?;
        let mut tx = begin!(permit, request);
        let secret = secrets::set_disabled(&mut tx, id, &request.etag, request.disabled).await?;
        tx.reply(SetSecretDisabledResponse {
            secret: Some(secret),
        })
        .await
    }

    async fn delete_secret(
        &self,
        request: Request<DeleteSecretRequest>,
    ) -> Reply<DeleteSecretResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ManageSecrets).await?;
        let id: SecretId = field::id("secret_id", &request.secret_id)?;
        let mut tx = begin!(permit, request);
        if !secrets::delete(&mut tx, permit.company(), id).await? {
            return Err(Error::not_found("secret").into());
        }
        permit.concerns(id.any());
        tx.reply(DeleteSecretResponse {}).await
    }

    async fn get_secret(&self, request: Request<GetSecretRequest>) -> Reply<GetSecretResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListSecrets).await?;
        let wanted =
            secrets::visible(&permit).filter("id = ?", Some(SecretId::target(&request.secret_id)));
        let row = wanted
            .first(&mut permit.reader())
            .await?
            .ok_or_else(|| Error::not_found("secret"))?;
        Ok(Response::new(GetSecretResponse {
            secret: Some(secrets::message(&row)?),
        }))
    }

    async fn list_secrets(
        &self,
        request: Request<ListSecretsRequest>,
    ) -> Reply<ListSecretsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListSecrets).await?;
        let page = secrets::visible(&permit)
            .filter("name = ?", field::optional_name("name", &request.name)?)
            .page(
                &mut permit.reader(),
                request.page_size,
                &request.page_token,
                |row| secrets::message(row).map(Some),
            )
            .await?;
        Ok(Response::new(ListSecretsResponse {
            secrets: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn apply_bindings(
        &self,
        request: Request<ApplyBindingsRequest>,
    ) -> Reply<ApplyBindingsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ManageSecrets).await?;
        field::count(
            "request",
            request.remove_ids.len() + request.bindings.len(),
            MAX_BINDING_CHANGES,
        )?;
        let wanted: Vec<_> = request
            .bindings
            .iter()
            .map(rules::Binding::try_from)
            .collect::<Result<_>>()?;
        // A trial comes before the agents, projects and environments of the same apply exist.
        if !request.validate_only && !wanted.is_empty() {
            call.forward(&self.policy)
                .grants()
                .check_targets(rules::targets(&wanted))
                .await?;
        }

        let mut tx = begin!(permit, request);
        for id in &request.remove_ids {
            bindings::remove(&mut tx, field::id("remove_ids", id)?).await?;
        }
        let mut response = ApplyBindingsResponse::default();
        for binding in &wanted {
            let stored = bindings::put(&mut tx, binding).await;
            response.bindings.push(
                stored.map_err(|error| error.about(format_args!("binding `{}`", binding.name)))?,
            );
        }
        if request.validate_only {
            Ok(Response::new(response))
        } else {
            tx.reply(response).await
        }
    }

    async fn list_bindings(
        &self,
        request: Request<ListBindingsRequest>,
    ) -> Reply<ListBindingsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadSecretUse).await?;
        let page = bindings::all(&permit)
            .filter("name = ?", field::optional_name("name", &request.name)?)
            .filter(
                "secret_id = ?",
                field::optional_id::<SecretId>("secret_id", &request.secret_id)?,
            )
            .page(
                &mut permit.reader(),
                request.page_size,
                &request.page_token,
                |row| bindings::message(row).map(Some),
            )
            .await?;
        Ok(Response::new(ListBindingsResponse {
            bindings: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn list_access_records(
        &self,
        request: Request<ListAccessRecordsRequest>,
    ) -> Reply<ListAccessRecordsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadSecretUse).await?;
        let page = access::of_name(
            &permit,
            field::optional_name("secret_name", &request.secret_name)?,
        )
        .await?
        .only("reason IS NOT NULL", request.refused_only)
        .newest_first(request.newest_first)
        .filter(
            "secret_id = ?",
            field::optional_id::<SecretId>("secret_id", &request.secret_id)?,
        )
        .filter(
            "actor_id = ?",
            field::optional_id::<RunId>("run_id", &request.run_id)?,
        )
        .page(
            &mut permit.reader(),
            request.page_size,
            &request.page_token,
            |row| access::message(row).map(Some),
        )
        .await?;
        Ok(Response::new(ListAccessRecordsResponse {
            records: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn rewrap_secrets(
        &self,
        request: Request<RewrapSecretsRequest>,
    ) -> Reply<RewrapSecretsResponse> {
        let (call, _) = Call::split(request)?;
        let permit = self.guard.check(&call, Operate).await?;
        let mut tx = permit.write().await?;
        let done = secrets::rewrap(&mut tx, &self.master.keys()?).await?;
        tx.reply(done).await
    }

    async fn fetch_secret(
        &self,
        request: Request<FetchSecretRequest>,
    ) -> Reply<FetchSecretResponse> {
        let (call, request) = Call::split(request)?;
        let caller = self.guard.identify(&call, None).await?;
        let wanted = match field::name("name", &request.name) {
            Ok(name) => Wanted::Named(name.to_owned()),
            Err(_) => Wanted::Bound {
                found: None,
                fits: false,
            },
        };
        let (value, binding) = self.release(caller, table::Mode::Fetched, wanted).await?;
        Ok(Response::new(FetchSecretResponse {
            value,
            version: binding.place.version,
        }))
    }

    async fn inject_secret(
        &self,
        request: Request<InjectSecretRequest>,
    ) -> Reply<InjectSecretResponse> {
        let (call, request) = Call::split(request)?;
        let caller = self.guard.identify(&call, None).await?;
        let found = bindings::by_id(
            &mut self.guard.facts(),
            caller.standing().company,
            BindingId::target(&request.binding_id),
        )
        .await?;
        let (value, binding) = self
            .release(
                caller,
                table::Mode::Injected,
                Wanted::Bound { found, fits: true },
            )
            .await?;
        Ok(Response::new(InjectSecretResponse {
            env_name: binding.env_name,
            value,
        }))
    }

    async fn broker_secret(
        &self,
        request: Request<BrokerSecretRequest>,
    ) -> Reply<BrokerSecretResponse> {
        let (call, request) = Call::split(request)?;
        let BrokerSecretRequest {
            binding_id,
            host,
            method,
            path,
            recheck,
            route,
        } = request;
        let covers = |binding: &bindings::Usable| {
            binding.route.covers(&host, &method, &path)
                && route
                    .as_ref()
                    .is_none_or(|known| known.is_sent_like(&binding.route))
        };
        let find = async |caller: &Caller| {
            bindings::by_id(
                &mut self.guard.facts(),
                caller.standing().company,
                BindingId::target(&binding_id),
            )
            .await
        };
        if recheck {
            let caller = self.guard.identify_again(&call, None).await?;
            let found = find(&caller).await?.filter(covers);
            let binding = found.as_ref().map(|found| found.bound);
            caller.recheck(table::UseSecret {
                mode: table::Mode::Brokered,
                binding,
            })?;
            if found.is_some_and(|found| found.disabled) {
                return Err(Error::plain(Reason::SecretDisabled).into());
            }
            return Ok(Response::new(BrokerSecretResponse::default()));
        }
        let caller = self.guard.identify(&call, None).await?;
        let found = find(&caller).await?;
        let fits = found.as_ref().is_some_and(covers);
        let (value, _) = self
            .release(caller, table::Mode::Brokered, Wanted::Bound { found, fits })
            .await?;
        Ok(Response::new(BrokerSecretResponse { value }))
    }

    async fn match_routes(
        &self,
        request: Request<MatchRoutesRequest>,
    ) -> Reply<MatchRoutesResponse> {
        let (call, _) = Call::split(request)?;
        let permit = self.guard.recheck(&call, table::MatchRoutes).await?;
        Ok(Response::new(MatchRoutesResponse {
            bindings: bindings::brokered(&permit).await?,
        }))
    }

    async fn match_bindings(
        &self,
        request: Request<MatchBindingsRequest>,
    ) -> Reply<MatchBindingsResponse> {
        let (call, request) = Call::split(request)?;
        let issue = Id::target(&request.issue_id);
        let agent = Id::target(&request.agent_id);
        let bindings = match request.preview {
            true => {
                bindings::injectable(
                    &self.guard.recheck(&call, table::PreviewRun(issue)).await?,
                    agent,
                )
                .await
            }
            false => {
                bindings::injectable(
                    &self.guard.check(&call, ClaimRun { issue, agent }).await?,
                    agent,
                )
                .await
            }
        };
        Ok(Response::new(MatchBindingsResponse {
            bindings: bindings?,
        }))
    }
}
