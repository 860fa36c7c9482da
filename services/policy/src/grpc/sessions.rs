//! Signing in and out.

use paddock_api::{
    Error, Result, field,
    policy::{session_service_server::SessionService, sign_in_request::Proof, *},
};
use paddock_guard::{Call, Reply};
use paddock_trust::{
    Actor, ActorKind, Id, PersonId, Reason,
    table::{ManageAccess, ManageSession, Operate},
};
use secrecy::ExposeSecret;
use tonic::{Request, Response};

use crate::{
    PolicyServer,
    store::{
        people,
        sessions::{self, Session},
    },
};

impl PolicyServer {
    async fn admit(&self, proof: Option<Proof>) -> Result<Session> {
        let known = match field::required("proof", proof)? {
            Proof::Code(code) => {
                let mut tx = self.guard.housekeeping().await?;
                let session = sessions::redeem(&mut tx, &code.trim().into()).await?;
                return tx.commit().await.map(|()| session);
            }
            Proof::ProviderCode(code) => {
                let provider = self.sign_in.provider.as_ref();
                provider
                    .ok_or_else(|| {
                        Error::new(Reason::SignInRefused, "there is no identity provider")
                    })?
                    .identify(code)
                    .await?
            }
        };
        let mut tx = self.guard.housekeeping().await?;
        let Some(role) = known.role else {
            sessions::close_all(&mut tx, &known.subject).await?;
            tx.commit().await?;
            return Err(Error::new(
                Reason::SignInRefused,
                "none of your groups has a role in Paddock",
            )
            .next("ask an admin to add you to one"));
        };
        let person = people::enrol(&mut tx, &known.subject, &known.name, role).await?;
        let session = sessions::open(&mut tx, person, None, None).await?;
        tx.commit().await.map(|()| session)
    }
}

#[tonic::async_trait]
impl SessionService for PolicyServer {
    async fn describe_sign_in(
        &self,
        request: Request<DescribeSignInRequest>,
    ) -> Reply<DescribeSignInResponse> {
        let (call, _) = Call::split(request)?;
        self.guard.note_sign_in(&call, Ok(None)).await?;
        let authorization_url = match &self.sign_in.provider {
            Some(provider) => provider.authorization_url().await?,
            None => String::new(),
        };
        Ok(Response::new(DescribeSignInResponse {
            console_url: self.sign_in.console_url.clone(),
            authorization_url,
        }))
    }

    async fn create_sign_in_code(
        &self,
        request: Request<CreateSignInCodeRequest>,
    ) -> Reply<CreateSignInCodeResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ManageSession).await?;
        let own = PersonId::target(&permit.actor().id.to_string());
        let person = field::optional_id("person_id", &request.person_id)?.unwrap_or(own);
        if person != own {
            self.guard.recheck(&call, ManageAccess).await?;
            if people::find(&mut permit.reader(), permit.company(), person)
                .await?
                .operator
            {
                self.guard.recheck(&call, Operate).await?;
            }
        }
        permit.concerns(person.any());
        let mut tx = permit.write().await?;
        let code = sessions::add_code(
            &mut tx,
            person,
            field::required("authorization", call.token())?,
        )
        .await?;
        tx.reply(CreateSignInCodeResponse {
            code: code.expose_secret().into(),
        })
        .await
    }

    async fn sign_in(&self, request: Request<SignInRequest>) -> Reply<SignInResponse> {
        let (call, request) = Call::split(request)?;
        let admitted = self.admit(request.proof).await;
        let who = |session: &Session| {
            Some((
                session.company,
                Actor {
                    kind: ActorKind::Person,
                    id: session.person.any(),
                },
            ))
        };
        self.guard
            .note_sign_in(
                &call,
                admitted.as_ref().map(who).map_err(|error| error.reason),
            )
            .await?;
        Ok(Response::new(admitted?.response))
    }

    async fn sign_out(&self, request: Request<SignOutRequest>) -> Reply<SignOutResponse> {
        let (call, _) = Call::split(request)?;
        sessions::close(
            &self.guard.check(&call, ManageSession).await?,
            field::required("authorization", call.token())?,
        )
        .await?;
        Ok(Response::new(SignOutResponse {}))
    }
}
