//! The audit methods of whichever service a [`ServiceName`] names.

use crate::{
    Channel, Result, ServiceName,
    common::{AuditCheck, AuditPage, AuditQuery},
    interactions, policy, runs, secrets,
};

/// Makes the same call on whichever service `$room` is.
macro_rules! call {
    ($api:expr, $room:expr, $method:ident, $request:ident { $($fields:tt)* }.$reply:ident) => {
        call!(@each $api, $room, $method, $request { $($fields)* }.$reply, Policy policy, Secrets secrets, Interactions interactions, Runs runs)
    };
    (@each $api:expr, $room:expr, $method:ident, $request:ident $fields:tt.$reply:ident, $($name:ident $package:ident),*) => {
        match $room {$(
            ServiceName::$name => {
                let mut client = $package::audit_service_client::AuditServiceClient::new($api.clone());
                client.$method($package::$request $fields).await?.into_inner().$reply.unwrap_or_default()
            }
        )*}
    };
}

impl Channel {
    pub async fn list_audit(&self, room: ServiceName, query: AuditQuery) -> Result<AuditPage> {
        Ok(call!(
            self,
            room,
            list_audit,
            ListAuditRequest { query: Some(query) }.page
        ))
    }

    pub async fn verify_audit(&self, room: ServiceName, after: i64) -> Result<AuditCheck> {
        Ok(call!(
            self,
            room,
            verify_audit,
            VerifyAuditRequest { after }.check
        ))
    }
}
