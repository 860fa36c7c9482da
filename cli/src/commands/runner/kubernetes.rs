//! The options of a runner that starts each run as a Job. The chart sets them all.

use std::net::IpAddr;

use anyhow::{Context, Result};
use paddock_pod::Settings;
use serde_json::{Map, Value};

const POD_PORT: u16 = 7420;

#[derive(clap::Args)]
#[command(next_help_heading = "Kubernetes")]
pub struct Kubernetes {
    /// Start each run as a Job in this namespace, and reach the services by --policy-addr and its kin
    #[arg(long = "kubernetes", value_name = "NAMESPACE")]
    pub namespace: Option<String>,
    /// This runner's address, on whose ports 7420 and 7421 it listens for pods
    #[arg(
        long,
        env = "PADDOCK_POD_IP",
        value_name = "IP",
        hide_short_help = true
    )]
    pod_ip: Option<IpAddr>,
    /// Paddock's own image
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    tools_image: Option<String>,
    /// For agents that name none [default: Paddock's own]
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    default_image: Option<String>,
    #[arg(
        long,
        value_name = "POLICY",
        default_value = "IfNotPresent",
        hide_short_help = true
    )]
    pull_policy: String,
    /// More fields for each pod's spec
    #[arg(long, value_name = "JSON", value_parser = object, default_value = "{}", hide_short_help = true)]
    pod_spec: Map<String, Value>,
    /// Each pod's resource requests
    #[arg(long, value_name = "JSON", value_parser = object, default_value = "{}", hide_short_help = true)]
    pod_requests: Map<String, Value>,
}

fn object(text: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(text)
}

impl Kubernetes {
    pub fn settings(&self, namespace: &str) -> Result<Settings> {
        let tools_image = self
            .tools_image
            .clone()
            .context("--kubernetes needs --tools-image")?;
        Ok(Settings {
            namespace: namespace.into(),
            listen: (
                self.pod_ip.context("--kubernetes needs --pod-ip")?,
                POD_PORT,
            )
                .into(),
            default_image: self.default_image.clone().unwrap_or(tools_image.clone()),
            tools_image,
            pull_policy: self.pull_policy.clone(),
            pod: self.pod_spec.clone(),
            requests: self.pod_requests.clone(),
        })
    }
}
