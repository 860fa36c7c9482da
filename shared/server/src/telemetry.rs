//! Sets up logs and traces. Spans are exported only when an `OTEL_*` variable asks for that.

use std::{env, time::Duration};

use anyhow::{Context, Result, bail};
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithTonicConfig};
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tonic::transport::ClientTlsConfig;
use tracing::{Level, Metadata, level_filters::LevelFilter};
use tracing_subscriber::{
    Layer, Registry, filter::filter_fn, layer::SubscriberExt, util::SubscriberInitExt,
};

use crate::logs::JsonLines;

/// How long an exiting process waits for the collector.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// The logging and tracing of this process.
pub struct Telemetry {
    /// There is a provider only if spans are exported.
    provider: Option<SdkTracerProvider>,
}

impl Telemetry {
    /// Installs the global subscriber. `default_level` applies unless `PADDOCK_LOG` is set.
    pub fn start(service: &str, default_level: LevelFilter) -> Result<Self> {
        let level = match setting("PADDOCK_LOG") {
            Some(text) => text
                .parse()
                .context("PADDOCK_LOG must be off, error, warn, info or debug")?,
            None => default_level,
        };
        let logs = log_layer(service)?.with_filter(filter_fn(move |item| is_logged(item, level)));

        let mut provider = None;
        if is_export_wanted()? {
            provider = Some(tracer_provider(service)?);
        }
        let spans = provider.as_ref().map(|provider| {
            tracing_opentelemetry::layer()
                .with_tracer(provider.tracer("paddock"))
                .with_location(false)
                .with_threads(false)
                .with_target(false)
                .with_tracked_inactivity(false)
                .with_filter(filter_fn(is_our_span))
        });

        // With only the layers' own filters, every span and event would be created and then
        // dropped. This global filter keeps them from being created at all.
        let exports_spans = spans.is_some();
        let is_needed =
            filter_fn(move |item| is_logged(item, level) || (exports_spans && is_our_span(item)));
        tracing_subscriber::registry()
            .with(logs)
            .with(spans)
            .with(is_needed)
            .try_init()?;
        Ok(Self { provider })
    }

    /// Sends the spans that are still queued.
    pub async fn finish(self) {
        let Some(provider) = self.provider else {
            return;
        };
        let flush = move || provider.shutdown_with_timeout(FLUSH_TIMEOUT);
        if let Ok(Err(error)) = tokio::task::spawn_blocking(flush).await {
            tracing::warn!(%error, "some spans were not exported");
        }
    }
}

/// Reads an environment variable. An empty one counts as not set.
fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Reads an OTLP setting. Its variable for traces takes precedence over the general one.
fn otlp_setting(name: &str) -> Option<String> {
    setting(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| setting(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn is_ours(item: &Metadata<'_>) -> bool {
    item.target().starts_with("paddock")
}

fn is_our_span(item: &Metadata<'_>) -> bool {
    item.is_span() && is_ours(item)
}

/// At their more detailed levels, libraries log whole requests and queries. So only their errors
/// are shown, whatever the level.
fn is_logged(item: &Metadata<'_>, level: LevelFilter) -> bool {
    item.is_event() && *item.level() <= level && (is_ours(item) || *item.level() == Level::ERROR)
}

fn log_layer(service: &str) -> Result<Box<dyn Layer<Registry> + Send + Sync>> {
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false);
    match setting("PADDOCK_LOG_FORMAT").as_deref() {
        None | Some("text") => Ok(layer.boxed()),
        Some("json") => {
            let service = service.to_owned();
            Ok(layer.event_format(JsonLines { service }).boxed())
        }
        Some(_) => bail!("PADDOCK_LOG_FORMAT must be text or json"),
    }
}

fn is_export_wanted() -> Result<bool> {
    if setting("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Ok(false);
    }
    match setting("OTEL_TRACES_EXPORTER").as_deref() {
        Some("otlp") => Ok(true),
        Some("none") => Ok(false),
        Some(other) => {
            bail!("OTEL_TRACES_EXPORTER is `{other}`, and Paddock has only `otlp` and `none`")
        }
        None => Ok(otlp_setting("ENDPOINT").is_some()),
    }
}

fn tracer_provider(service: &str) -> Result<SdkTracerProvider> {
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(span_exporter()?)
        .with_resource(resource(service));
    Ok(provider.build())
}

fn span_exporter() -> Result<SpanExporter> {
    let is_grpc = otlp_setting("PROTOCOL").is_some_and(|name| name.eq_ignore_ascii_case("grpc"));
    let is_tls = otlp_setting("ENDPOINT").is_some_and(|url| url.starts_with("https://"));
    let exporter = if is_grpc && is_tls {
        // By default the gRPC exporter trusts no certificate authority at all.
        let tls = ClientTlsConfig::new().with_enabled_roots();
        let builder = SpanExporter::builder().with_tonic();
        builder.with_tls_config(tls).build()
    } else {
        SpanExporter::builder().build()
    };
    exporter.context("cannot set up the OTLP exporter")
}

/// Describes this process. It is named `service`, unless the environment gives it a name.
fn resource(service: &str) -> Resource {
    let attributes = setting("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    if setting("OTEL_SERVICE_NAME").is_some() || attributes.contains("service.name=") {
        return Resource::builder().build();
    }
    let builder = Resource::builder().with_service_name(service.to_owned());
    builder.build()
}
