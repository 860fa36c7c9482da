//! The operations port, which serves health probes and Prometheus metrics.
//!
//! It uses no TLS and asks for no credential, so it must never reveal anything about a company.

use std::{io, net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::StreamExt;
use http::{HeaderValue, header::CONTENT_TYPE};
use http_body_util::Full;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use paddock_api::{Channel, HttpResponse};
use tokio::net::TcpListener;
use tonic::{body::Body, service::Routes, transport::Server};
use tonic_health::{ServingStatus, server::HealthReporter};
use tower::ServiceExt;

use crate::sockets;

const HISTOGRAM_BUCKETS_IN_SECONDS: [f64; 12] = [
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0,
];
/// How often recorded samples are folded into the histograms. Without this they would pile up
/// whenever nobody scrapes the port.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);
/// The name of the gRPC health service that is serving for as long as the process is alive.
const LIVENESS: &str = "live";
/// The name of the gRPC health service that says whether the process is ready for calls.
const READINESS: &str = "";

/// An operations port that is being served.
pub struct Ops {
    health: HealthReporter,
}

impl Ops {
    /// Starts recording metrics and serving the port. The process starts as not ready.
    pub async fn start(address: SocketAddr) -> Result<Self> {
        let port = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        let metrics = PrometheusBuilder::new()
            .set_buckets(&HISTOGRAM_BUCKETS_IN_SECONDS)?
            .install_recorder()?;
        let (health, health_service) = tonic_health::server::health_reporter();
        let ops = Self { health };
        ops.set_status(LIVENESS, ServingStatus::Serving).await;
        ops.set_ready(false).await;

        let handler = handler(Routes::new(health_service), metrics.clone());
        let sockets = sockets::of_tcp(port).map(io::Result::Ok);
        let server = Server::builder().accept_http1(true);
        tokio::spawn(server.serve_with_incoming(handler, sockets));
        tokio::spawn(keep_up(metrics));
        Ok(ops)
    }

    pub async fn set_ready(&self, is_ready: bool) {
        let status = if is_ready {
            ServingStatus::Serving
        } else {
            ServingStatus::NotServing
        };
        self.set_status(READINESS, status).await;
    }

    async fn set_status(&self, service: &str, status: ServingStatus) {
        self.health.set_service_status(service, status).await;
    }
}

fn handler(probes: Routes, metrics: PrometheusHandle) -> Channel {
    Channel::new(move |request| {
        let probes = probes.clone();
        let metrics = metrics.clone();
        async move {
            if request.uri().path() == "/metrics" {
                return Ok(metrics_page(&metrics));
            }
            let Ok(response) = probes.oneshot(request).await;
            Ok(response)
        }
    })
}

fn metrics_page(metrics: &PrometheusHandle) -> HttpResponse {
    let text = Bytes::from(metrics.render());
    let mut response = HttpResponse::new(Body::new(Full::new(text)));
    let content_type = HeaderValue::from_static("text/plain; version=0.0.4");
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

async fn keep_up(metrics: PrometheusHandle) {
    loop {
        tokio::time::sleep(UPKEEP_INTERVAL).await;
        metrics.run_upkeep();
    }
}
