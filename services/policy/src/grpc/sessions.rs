//! The handlers of `SessionService`: signing in and out.

use paddock_api::{
    Result, field,
    policy::{session_service_server::SessionService, sign_in_request::Proof, *},
};
use paddock_guard::{Call, Permit, Reply, SignInResult};
use paddock_trust::{
    Actor, ActorKind, Id, PersonId,
    table::{ManageAccess, ManageSession, Operate},
};
use secrecy::ExposeSecret;
use tonic::{Request, Response};

use super::PolicyHandlers;
use crate::{
    rules::{PersonRef, sessions::Session},
    store::people,
    usecases::sessions,
};

impl PolicyHandlers {
    /// Only an admin makes a code for someone else, and only the operator one for the operator.
    async fn check_may_sign_in_other(
        &self,
        call: &Call,
        permit: &Permit<ManageSession>,
        id: PersonId,
    ) -> Result<()> {
        self.guard.recheck(call, ManageAccess).await?;
        let company = permit.company();
        let person = people::get(&mut permit.reader(), PersonRef { company, id }).await?;
        if person.operator {
            self.guard.recheck(call, Operate).await?;
        }
        Ok(())
    }

    async fn open_session(&self, proof: Option<Proof>) -> Result<Session> {
        match field::required("proof", proof)? {
            Proof::Code(code) => self.sign_in.with_code(&code.trim().into()).await,
            Proof::ProviderCode(code) => self.sign_in.with_provider(code).await,
        }
    }
}

#[tonic::async_trait]
impl SessionService for PolicyHandlers {
    async fn describe_sign_in(
        &self,
        request: Request<DescribeSignInRequest>,
    ) -> Reply<DescribeSignInResponse> {
        let (call, _) = Call::split(request)?;
        let result = SignInResult::Anonymous;
        self.guard.record_sign_in(&call, result).await?;
        let authorization_url = self.sign_in.authorization_url().await?;
        Ok(Response::new(DescribeSignInResponse {
            console_url: self.console_url.clone(),
            authorization_url: authorization_url.unwrap_or_default(),
        }))
    }

    async fn create_sign_in_code(
        &self,
        request: Request<CreateSignInCodeRequest>,
    ) -> Reply<CreateSignInCodeResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ManageSession).await?;
        let own_id = PersonId::target(&permit.actor().id.to_string());
        let person = field::optional_id("person_id", &request.person_id)?.unwrap_or(own_id);
        if person != own_id {
            self.check_may_sign_in_other(&call, &permit, person).await?;
        }
        let token = field::required("authorization", call.token())?;
        let code = sessions::create_code(&permit, person, token).await?;
        Ok(Response::new(CreateSignInCodeResponse {
            code: code.expose_secret().into(),
        }))
    }

    async fn sign_in(&self, request: Request<SignInRequest>) -> Reply<SignInResponse> {
        let (call, request) = Call::split(request)?;
        let opened = self.open_session(request.proof).await;
        let result = match &opened {
            Ok(session) => SignInResult::SignedIn {
                company: session.company,
                person: Actor {
                    kind: ActorKind::Person,
                    id: session.person.id.any(),
                },
            },
            Err(error) => SignInResult::Refused(error.reason),
        };
        self.guard.record_sign_in(&call, result).await?;

        let session = opened?;
        Ok(Response::new(SignInResponse {
            person: Some(session.person.into()),
            key: Some(session.key.into()),
            token: session.token.expose_secret().into(),
        }))
    }

    async fn sign_out(&self, request: Request<SignOutRequest>) -> Reply<SignOutResponse> {
        let (call, _) = Call::split(request)?;
        let permit = self.guard.check(&call, ManageSession).await?;
        let token = field::required("authorization", call.token())?;
        sessions::sign_out(&permit, token).await?;
        Ok(Response::new(SignOutResponse {}))
    }
}
