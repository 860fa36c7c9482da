//! A second port, in plain text and with no credential, for probes and Prometheus. It tells nothing of any company.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use futures_util::StreamExt;
use http::header::CONTENT_TYPE;
use http_body_util::Full;
use metrics_exporter_prometheus::PrometheusBuilder;
use paddock_api::{Channel, HttpResponse};
use tokio::net::TcpListener;
use tonic::{body::Body, service::Routes, transport::Server};
use tonic_health::{ServingStatus, server::HealthReporter};
use tower::ServiceExt;

use crate::sockets;

const SECONDS: [f64; 12] = [
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0,
];
const TIDY_EVERY: Duration = Duration::from_secs(5);

/// The gRPC health service `live` is always serving. The unnamed one says whether the process is ready.
pub struct Ops(HealthReporter);

impl Ops {
    pub async fn start(address: SocketAddr) -> Result<Self> {
        let socket = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        let figures = PrometheusBuilder::new()
            .set_buckets(&SECONDS)?
            .install_recorder()?;
        let (health, health_service) = tonic_health::server::health_reporter();
        health
            .set_service_status("live", ServingStatus::Serving)
            .await;
        let ops = Self(health);
        let probes = Routes::new(health_service);
        let tidied = figures.clone();
        ops.set_ready(false).await;

        let all = Channel::new(move |request| {
            let probes = probes.clone();
            let figures = figures.clone();
            async move {
                if request.uri().path() != "/metrics" {
                    let Ok(response) = probes.oneshot(request).await;
                    return Ok(response);
                }
                let mut response =
                    HttpResponse::new(Body::new(Full::<bytes::Bytes>::from(figures.render())));
                response.headers_mut().insert(
                    CONTENT_TYPE,
                    http::HeaderValue::from_static("text/plain; version=0.0.4"),
                );
                Ok(response)
            }
        });
        tokio::spawn(
            Server::builder()
                .accept_http1(true)
                .serve_with_incoming(all, sockets::of_tcp(socket).map(std::io::Result::Ok)),
        );
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(TIDY_EVERY).await;
                tidied.run_upkeep();
            }
        });
        Ok(ops)
    }

    pub async fn set_ready(&self, is_ready: bool) {
        self.0
            .set_service_status(
                "",
                if is_ready {
                    ServingStatus::Serving
                } else {
                    ServingStatus::NotServing
                },
            )
            .await;
    }
}
