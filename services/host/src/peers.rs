//! Connects to services that run in other processes.

use std::collections::BTreeMap;

use anyhow::Result;
use paddock_api::{Channel, ServiceName};
use paddock_server::{Tls, connect_balanced};

/// Where the four services of a deployment are, and how to secure connections to them.
pub struct Peers<'a> {
    pub policy: &'a str,
    pub secrets: &'a str,
    pub interactions: &'a str,
    pub runs: &'a str,
    pub tls: Tls,
    /// If set, a service's certificate must be for `SERVICE.DOMAIN`, whatever its address is.
    pub tls_domain: Option<&'a str>,
}

impl Peers<'_> {
    /// Returns a channel to each of `services`. A channel spreads its calls over the replicas.
    pub fn connect(&self, services: &[ServiceName]) -> Result<BTreeMap<ServiceName, Channel>> {
        let mut channels = BTreeMap::new();
        for service in services {
            let tls = Tls {
                server_name: self.tls_domain.map(|domain| format!("{service}.{domain}")),
                ..self.tls.clone()
            };
            channels.insert(*service, connect_balanced(self.address(*service), &tls)?);
        }
        Ok(channels)
    }

    fn address(&self, service: ServiceName) -> &str {
        match service {
            ServiceName::Policy => self.policy,
            ServiceName::Secrets => self.secrets,
            ServiceName::Interactions => self.interactions,
            ServiceName::Runs => self.runs,
        }
    }
}
