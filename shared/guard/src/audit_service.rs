//! The audit methods, which are the same in every service.

use paddock_api::{ServiceName, interactions, policy, runs, secrets};
use paddock_store::audit;
use paddock_trust::table::{Operate, ReadAudit, VerifyAudit};
use tonic::{Request, Response};

use crate::{Call, Guard, Reply};

macro_rules! audit_services {
    ($($package:ident: $room:expr),*) => {$(
        #[tonic::async_trait]
        impl $package::audit_service_server::AuditService for Guard {
            async fn list_audit(&self, request: Request<$package::ListAuditRequest>) -> Reply<$package::ListAuditResponse> {
                let (call, request) = Call::split(request)?;
                let permit = self.check(&call, ReadAudit).await?;
                let (query, unowned) = (request.query.unwrap_or_default(), permit.also_allows(&Operate, None));
                self.flush().await?;
                let page = audit::list(&mut permit.reader(), $room, permit.company(), unowned, &query).await?;
                Ok(Response::new($package::ListAuditResponse { page: Some(page) }))
            }

            async fn verify_audit(&self, request: Request<$package::VerifyAuditRequest>) -> Reply<$package::VerifyAuditResponse> {
                let (call, request) = Call::split(request)?;
                let permit = self.check(&call, VerifyAudit).await?;
                self.flush().await?;
                let check = audit::verify(&mut permit.reader(), permit.keys(), request.after).await?;
                Ok(Response::new($package::VerifyAuditResponse { check: Some(check) }))
            }
        }
    )*};
}

audit_services!(policy: ServiceName::Policy, secrets: ServiceName::Secrets, interactions: ServiceName::Interactions, runs: ServiceName::Runs);
