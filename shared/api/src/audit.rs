//! The audit methods of whichever service a [`ServiceName`] names.

use crate::{
    Channel, Result, ServiceName,
    common::{AuditCheck, AuditPage, AuditQuery},
    interactions, policy, runs, secrets,
};

/// Calls a method of one proto package's `AuditService`, and returns one field of its response.
/// Each package has client and message types of its own.
macro_rules! call {
    ($channel:expr, $package:ident, $method:ident($request:ident $fields:tt).$result:ident) => {{
        let mut client = $package::audit_service_client::AuditServiceClient::new($channel.clone());
        let response = client.$method($package::$request $fields).await?;
        response.into_inner().$result.unwrap_or_default()
    }};
}

/// As [`call!`], on the package of `$service`.
macro_rules! call_service {
    ($channel:expr, $service:expr, $($call:tt)+) => {
        match $service {
            ServiceName::Policy => call!($channel, policy, $($call)+),
            ServiceName::Secrets => call!($channel, secrets, $($call)+),
            ServiceName::Interactions => call!($channel, interactions, $($call)+),
            ServiceName::Runs => call!($channel, runs, $($call)+),
        }
    };
}

impl Channel {
    pub async fn list_audit(&self, service: ServiceName, query: AuditQuery) -> Result<AuditPage> {
        let query = Some(query);
        Ok(call_service!(
            self,
            service,
            list_audit(ListAuditRequest { query }).page
        ))
    }

    pub async fn verify_audit(&self, service: ServiceName, after: i64) -> Result<AuditCheck> {
        Ok(call_service!(
            self,
            service,
            verify_audit(VerifyAuditRequest { after }).check
        ))
    }
}
