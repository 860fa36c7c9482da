//! The audit methods, which are the same in every service.

use paddock_api::{
    Result, ServiceName,
    common::{AuditCheck, AuditPage, AuditQuery},
    interactions, policy, runs, secrets,
};
use paddock_store::audit::{self, AuditScope};
use paddock_trust::table::{Operate, ReadAudit, VerifyAudit};
use tonic::{Request, Response};

use crate::{Call, Guard, Reply};

async fn list(
    guard: &Guard,
    service: ServiceName,
    call: &Call,
    query: &AuditQuery,
) -> Result<AuditPage> {
    let permit = guard.check(call, ReadAudit).await?;
    let scope = AuditScope {
        company: permit.company(),
        with_unowned: permit.also_allows(&Operate, None),
    };
    guard.flush().await?;
    audit::list(&mut permit.reader(), service, scope, query).await
}

async fn verify(guard: &Guard, call: &Call, after: i64) -> Result<AuditCheck> {
    let permit = guard.check(call, VerifyAudit).await?;
    guard.flush().await?;
    audit::verify(&mut permit.reader(), permit.keys(), after).await
}

/// Implements one proto package's `AuditService`. Each package has message types of its own.
macro_rules! audit_service {
    ($package:ident, $service:expr) => {
        #[tonic::async_trait]
        impl $package::audit_service_server::AuditService for Guard {
            async fn list_audit(
                &self,
                request: Request<$package::ListAuditRequest>,
            ) -> Reply<$package::ListAuditResponse> {
                let (call, request) = Call::split(request)?;
                let query = request.query.unwrap_or_default();
                let page = Some(list(self, $service, &call, &query).await?);
                Ok(Response::new($package::ListAuditResponse { page }))
            }

            async fn verify_audit(
                &self,
                request: Request<$package::VerifyAuditRequest>,
            ) -> Reply<$package::VerifyAuditResponse> {
                let (call, request) = Call::split(request)?;
                let check = Some(verify(self, &call, request.after).await?);
                Ok(Response::new($package::VerifyAuditResponse { check }))
            }
        }
    };
}

audit_service!(policy, ServiceName::Policy);
audit_service!(secrets, ServiceName::Secrets);
audit_service!(interactions, ServiceName::Interactions);
audit_service!(runs, ServiceName::Runs);
