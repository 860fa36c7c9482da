//! What each process of a deployment serves, and what it calls over the network.

use std::net::SocketAddr;

use paddock_api::ServiceName;
use strum::VariantArray;

/// The port of the whole API. The four services have the next four ports.
const API_PORT: u16 = 7410;

/// The part that one `paddock serve` process plays.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProcessRole {
    /// All four services and the console.
    All,
    /// One of the four services.
    Service(ServiceName),
    /// One address that forwards each call to its service. It holds no state and no credential.
    Router,
    /// The web console. It holds no state and no credential.
    Console,
}

impl ProcessRole {
    /// The services that run in the process.
    pub fn local_services(&self) -> &[ServiceName] {
        match self {
            Self::All => ServiceName::VARIANTS,
            Self::Service(name) => std::slice::from_ref(name),
            Self::Router | Self::Console => &[],
        }
    }

    /// The services that the process calls over the network.
    pub fn remote_services(self) -> &'static [ServiceName] {
        use ServiceName::{Interactions, Policy, Runs, Secrets};
        match self {
            Self::All | Self::Service(Policy) => &[],
            Self::Service(Secrets | Interactions) => &[Policy],
            Self::Service(Runs) => &[Policy, Secrets, Interactions],
            Self::Router | Self::Console => ServiceName::VARIANTS,
        }
    }

    pub fn serves_api(self) -> bool {
        self != Self::Console
    }

    pub fn serves_console(self) -> bool {
        matches!(self, Self::All | Self::Console)
    }

    /// Where the process serves the API unless it is told otherwise.
    pub fn default_address(self) -> SocketAddr {
        let port = match self {
            Self::Service(name) => API_PORT + 1 + name as u16,
            Self::All | Self::Router | Self::Console => API_PORT,
        };
        SocketAddr::from(([127, 0, 0, 1], port))
    }

    /// The name of the process in traces.
    pub fn telemetry_name(self) -> String {
        match self {
            Self::All => "paddock".into(),
            Self::Service(name) => format!("paddock-{name}"),
            // Operators' saved queries know the router by this name, as the chart does.
            Self::Router => "paddock-gateway".into(),
            Self::Console => "paddock-console".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_service_has_its_own_default_port() {
        let ports: Vec<u16> = ServiceName::VARIANTS
            .iter()
            .map(|name| ProcessRole::Service(*name).default_address().port())
            .collect();
        assert_eq!(ports, [7411, 7412, 7413, 7414]);
        assert_eq!(ProcessRole::Router.default_address().port(), 7410);
    }

    #[test]
    fn a_service_calls_only_services_that_start_before_it() {
        for name in ServiceName::VARIANTS {
            for called in ProcessRole::Service(*name).remote_services() {
                assert!(called < name, "{name} calls {called}");
            }
        }
    }
}
