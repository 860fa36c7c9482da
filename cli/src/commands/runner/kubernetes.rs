//! The options of a runner that starts each run as a Kubernetes Job. The chart sets them all.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result};
use paddock_pod::PodSettings;
use serde_json::{Map, Value};

const POD_PORT: u16 = 7420;

#[derive(clap::Args)]
#[command(next_help_heading = "Kubernetes")]
pub struct KubernetesArgs {
    /// Start each run as a Job in this namespace. The runner then reaches the services at
    /// --policy-addr and the other service addresses
    #[arg(long = "kubernetes", value_name = "NAMESPACE")]
    namespace: Option<String>,

    /// This runner's address. It listens for pods there, on ports 7420 and 7421
    #[arg(long, env = "PADDOCK_POD_IP", value_name = "IP")]
    #[arg(hide_short_help = true)]
    pod_ip: Option<IpAddr>,

    /// Paddock's own image
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    tools_image: Option<String>,

    /// The image for agents that name none [default: Paddock's own]
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    default_image: Option<String>,

    /// The pods' image pull policy
    #[arg(long, value_name = "POLICY", default_value = "IfNotPresent")]
    #[arg(hide_short_help = true)]
    pull_policy: String,

    /// More fields for each pod's spec
    #[arg(long, value_name = "JSON", value_parser = object, default_value = "{}")]
    #[arg(hide_short_help = true)]
    pod_spec: Map<String, Value>,

    /// Each pod's resource requests
    #[arg(long, value_name = "JSON", value_parser = object, default_value = "{}")]
    #[arg(hide_short_help = true)]
    pod_requests: Map<String, Value>,
}

fn object(text: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(text)
}

impl KubernetesArgs {
    pub fn is_chosen(&self) -> bool {
        self.namespace.is_some()
    }

    pub fn settings(&self) -> Result<PodSettings> {
        let namespace = self.namespace.clone().context("give --kubernetes")?;
        let tools_image = self.tools_image.clone();
        let tools_image = tools_image.context("--kubernetes needs --tools-image")?;
        let pod_ip = self.pod_ip.context("--kubernetes needs --pod-ip")?;
        Ok(PodSettings {
            namespace,
            listen: SocketAddr::new(pod_ip, POD_PORT),
            default_image: self.default_image.clone().unwrap_or(tools_image.clone()),
            tools_image,
            pull_policy: self.pull_policy.clone(),
            pod: self.pod_spec.clone(),
            requests: self.pod_requests.clone(),
        })
    }
}
