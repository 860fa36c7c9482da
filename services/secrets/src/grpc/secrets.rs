//! The handlers of `SecretService`.

use paddock_api::{
    Channel, field,
    secrets::{secret_service_server::SecretService, *},
};
use paddock_guard::{Call, Guard, Reply};
use paddock_store::PageRequest;
use paddock_trust::{
    AgentId, BindingId, Id, IssueId, SecretId,
    table::{
        ClaimRun, ListSecrets, ManageSecrets, MatchRoutes, Operate, PreviewRun, ReadSecretUse,
    },
};
use tonic::{Request, Response};

use crate::{
    master_keys::MasterKeyFile,
    rules::{AccessRecordFilter, BindingSpec, BrokeredRequest},
    store,
    usecases::{self, SecretReleaser, SecretWriter},
};

/// The most bindings that one call may store and remove.
const MAX_BINDING_CHANGES: usize = 2_000;

pub struct SecretHandlers {
    pub guard: Guard,
    /// Policy, under this service's credential.
    pub policy: Channel,
    pub master_keys: MasterKeyFile,
    pub writer: SecretWriter,
    pub releaser: SecretReleaser,
}

#[tonic::async_trait]
impl SecretService for SecretHandlers {
    async fn create_secret(
        &self,
        request: Request<CreateSecretRequest>,
    ) -> Reply<CreateSecretResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ManageSecrets).await?;
        self.writer.create(&permit, request).await
    }

    async fn rotate_secret(
        &self,
        request: Request<RotateSecretRequest>,
    ) -> Reply<RotateSecretResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ManageSecrets).await?;
        self.writer.rotate(&permit, request).await
    }

    async fn set_secret_disabled(
        &self,
        request: Request<SetSecretDisabledRequest>,
    ) -> Reply<SetSecretDisabledResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ManageSecrets).await?;
        let id = field::id("secret_id", &request.secret_id)?;
        usecases::secrets::set_disabled(&permit, id, &request).await
    }

    async fn delete_secret(
        &self,
        request: Request<DeleteSecretRequest>,
    ) -> Reply<DeleteSecretResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ManageSecrets).await?;
        let id = field::id("secret_id", &request.secret_id)?;
        usecases::secrets::delete(&permit, id, &request).await
    }

    async fn get_secret(&self, request: Request<GetSecretRequest>) -> Reply<GetSecretResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListSecrets).await?;
        let secret = store::secrets::get(&permit, SecretId::target(&request.secret_id)).await?;
        let secret = Some(secret.into());
        Ok(Response::new(GetSecretResponse { secret }))
    }

    async fn list_secrets(
        &self,
        request: Request<ListSecretsRequest>,
    ) -> Reply<ListSecretsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListSecrets).await?;
        let name = field::optional_name("name", &request.name)?;
        let page = PageRequest {
            size: request.page_size,
            token: &request.page_token,
        };
        let page = store::secrets::list(&permit, name, page).await?;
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
        let changes = request.remove_ids.len() + request.bindings.len();
        field::count("request", changes, MAX_BINDING_CHANGES)?;
        let mut specs = Vec::new();
        for binding in &request.bindings {
            specs.push(BindingSpec::parse(binding)?);
        }
        usecases::bindings::apply(&self.policy, &call, &permit, &specs, &request).await
    }

    async fn list_bindings(
        &self,
        request: Request<ListBindingsRequest>,
    ) -> Reply<ListBindingsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadSecretUse).await?;
        let name = field::optional_name("name", &request.name)?;
        let secret = field::optional_id("secret_id", &request.secret_id)?;
        let page = PageRequest {
            size: request.page_size,
            token: &request.page_token,
        };
        let page = store::bindings::list(&permit, name, secret, page).await?;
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
        let filter = AccessRecordFilter {
            secret_name: field::optional_name("secret_name", &request.secret_name)?,
            secret: field::optional_id("secret_id", &request.secret_id)?,
            run: field::optional_id("run_id", &request.run_id)?,
            refused_only: request.refused_only,
            newest_first: request.newest_first,
        };
        let page = PageRequest {
            size: request.page_size,
            token: &request.page_token,
        };
        let page = usecases::access_records::list(&permit, &filter, page).await?;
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
        let counts = usecases::master_key::rewrap(&permit, &self.master_keys).await?;
        Ok(Response::new(counts))
    }

    async fn fetch_secret(
        &self,
        request: Request<FetchSecretRequest>,
    ) -> Reply<FetchSecretResponse> {
        let (call, request) = Call::split(request)?;
        let caller = self.guard.identify(&call, None).await?;
        let released = self.releaser.fetch(caller, request.name).await?;
        Ok(Response::new(FetchSecretResponse {
            value: released.value,
            version: released.binding.version.version,
        }))
    }

    async fn inject_secret(
        &self,
        request: Request<InjectSecretRequest>,
    ) -> Reply<InjectSecretResponse> {
        let (call, request) = Call::split(request)?;
        let caller = self.guard.identify(&call, None).await?;
        let binding = BindingId::target(&request.binding_id);
        let released = self.releaser.inject(caller, binding).await?;
        Ok(Response::new(InjectSecretResponse {
            env_name: released.binding.env_name,
            value: released.value,
        }))
    }

    async fn broker_secret(
        &self,
        request: Request<BrokerSecretRequest>,
    ) -> Reply<BrokerSecretResponse> {
        let (call, request) = Call::split(request)?;
        let binding = BindingId::target(&request.binding_id);
        let brokered = BrokeredRequest {
            host: request.host,
            method: request.method,
            path: request.path,
            known_route: request.route,
        };
        if request.recheck {
            let caller = self.guard.identify_again(&call, None).await?;
            self.releaser
                .recheck_brokered(caller, binding, &brokered)
                .await?;
            return Ok(Response::new(BrokerSecretResponse::default()));
        }
        let caller = self.guard.identify(&call, None).await?;
        let released = self.releaser.broker(caller, binding, &brokered).await?;
        Ok(Response::new(BrokerSecretResponse {
            value: released.value,
            headers: released.headers,
        }))
    }

    async fn match_routes(
        &self,
        request: Request<MatchRoutesRequest>,
    ) -> Reply<MatchRoutesResponse> {
        let (call, _) = Call::split(request)?;
        let permit = self.guard.recheck(&call, MatchRoutes).await?;
        let bindings = usecases::bindings::usable_routes(&permit).await?;
        Ok(Response::new(MatchRoutesResponse { bindings }))
    }

    async fn match_bindings(
        &self,
        request: Request<MatchBindingsRequest>,
    ) -> Reply<MatchBindingsResponse> {
        let (call, request) = Call::split(request)?;
        let issue = IssueId::target(&request.issue_id);
        let agent = AgentId::target(&request.agent_id);
        let bindings = if request.preview {
            let permit = self.guard.recheck(&call, PreviewRun(issue)).await?;
            store::bindings::injected(&permit, agent).await?
        } else {
            let permit = self.guard.check(&call, ClaimRun { issue, agent }).await?;
            store::bindings::injected(&permit, agent).await?
        };
        Ok(Response::new(MatchBindingsResponse { bindings }))
    }
}
