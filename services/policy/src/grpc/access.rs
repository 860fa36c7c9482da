//! The handlers of `AccessService`: companies, people and keys.

use paddock_api::{
    Time, field,
    policy::{access_service_server::AccessService, *},
};
use paddock_guard::{Call, Reply};
use paddock_trust::{
    CompanyId, Id,
    table::{ListCompanies, ListKeys, ManageAccess, Operate, ReadPolicy},
};
use tonic::{Request, Response};

use super::{PolicyHandlers, page_request};
use crate::{
    rules::{NewKey, PersonSpec},
    store::{companies, keys, people},
    usecases::{access, signing},
};

#[tonic::async_trait]
impl AccessService for PolicyHandlers {
    async fn create_company(
        &self,
        request: Request<CreateCompanyRequest>,
    ) -> Reply<CreateCompanyResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, Operate).await?;
        let name = field::name("name", &request.name)?;
        let id = field::optional_id("company_id", &request.company_id)?;
        let id = id.unwrap_or_else(CompanyId::generate);
        access::create_company(&permit, id, name, &request).await
    }

    async fn list_companies(
        &self,
        request: Request<ListCompaniesRequest>,
    ) -> Reply<ListCompaniesResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListCompanies).await?;
        let name = field::optional_name("name", &request.name)?;
        let page = page_request(request.page_size, &request.page_token);
        let page = companies::list(&permit, name, page).await?;
        Ok(Response::new(ListCompaniesResponse {
            companies: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn put_person(&self, request: Request<PutPersonRequest>) -> Reply<PutPersonResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ManageAccess).await?;
        let spec = PersonSpec::parse(request.person.as_ref())?;
        access::put_person(&permit, &spec, &request).await
    }

    async fn list_people(&self, request: Request<ListPeopleRequest>) -> Reply<ListPeopleResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadPolicy).await?;
        let name = field::optional_name("name", &request.name)?;
        let page = page_request(request.page_size, &request.page_token);
        let page = people::list(&permit, name, page).await?;
        Ok(Response::new(ListPeopleResponse {
            people: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn create_key(&self, request: Request<CreateKeyRequest>) -> Reply<CreateKeyResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ManageAccess).await?;
        let key = NewKey::parse(permit.company(), &request, Time::now())?;
        access::create_key(&permit, &key, &request).await
    }

    async fn list_keys(&self, request: Request<ListKeysRequest>) -> Reply<ListKeysResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListKeys).await?;
        let kind = field::choice("kind", request.kind)?;
        let page = page_request(request.page_size, &request.page_token);
        let page = keys::list(&permit, kind, page).await?;
        Ok(Response::new(ListKeysResponse {
            keys: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn revoke_key(&self, request: Request<RevokeKeyRequest>) -> Reply<RevokeKeyResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ManageAccess).await?;
        let id = field::id("key_id", &request.key_id)?;
        access::revoke_key(&permit, id, &request).await
    }

    async fn rotate_signing_key(
        &self,
        request: Request<RotateSigningKeyRequest>,
    ) -> Reply<RotateSigningKeyResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, Operate).await?;
        signing::rotate(&permit, &self.signer, &request).await
    }
}
