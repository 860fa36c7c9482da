//! Logs and traces. Spans are exported only when an `OTEL_*` variable asks for it.

use std::{env, time::Duration};

use anyhow::{Context, Result, bail};
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithTonicConfig};
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tonic::transport::ClientTlsConfig;
use tracing::{Level, Metadata, level_filters::LevelFilter};
use tracing_subscriber::{Layer, filter::filter_fn, layer::SubscriberExt, util::SubscriberInitExt};

use crate::logs::JsonLines;

/// How long an exit waits for a collector.
const FLUSH: Duration = Duration::from_secs(1);

pub struct Telemetry(Option<SdkTracerProvider>);

fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_ours(item: &Metadata<'_>) -> bool {
    item.target().starts_with("paddock")
}

impl Telemetry {
    /// `level` is the log level unless `PADDOCK_LOG` gives one.
    pub fn start(service: &str, level: LevelFilter) -> Result<Self> {
        let asked = setting("PADDOCK_LOG")
            .map(|text| text.parse::<LevelFilter>())
            .transpose();
        let level = asked
            .context("PADDOCK_LOG must be off, error, warn, info or debug")?
            .unwrap_or(level);
        // Libraries log requests and queries when asked for detail, so only their errors are shown.
        let is_logged = move |item: &Metadata<'_>| {
            item.is_event()
                && *item.level() <= level
                && (is_ours(item) || *item.level() == Level::ERROR)
        };
        let logs = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_target(false);
        let logs = match setting("PADDOCK_LOG_FORMAT").as_deref() {
            None | Some("text") => logs.boxed(),
            Some("json") => logs.event_format(JsonLines(service.into())).boxed(),
            Some(_) => bail!("PADDOCK_LOG_FORMAT must be text or json"),
        };
        let logs = logs.with_filter(filter_fn(is_logged));

        let provider = is_export_wanted()?.then(|| provider(service)).transpose()?;
        let spans = provider.as_ref().map(|provider| {
            let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("paddock"));
            let layer = layer
                .with_location(false)
                .with_threads(false)
                .with_target(false)
                .with_tracked_inactivity(false);
            layer.with_filter(filter_fn(|item| item.is_span() && is_ours(item)))
        });
        // A layer's own filter would still let each span and each library's event be made, only to drop it.
        let has_spans = spans.is_some();
        let made = filter_fn(move |item| {
            is_logged(item) || (has_spans && item.is_span() && is_ours(item))
        });
        tracing_subscriber::registry()
            .with(logs)
            .with(spans)
            .with(made)
            .try_init()?;
        Ok(Self(provider))
    }

    /// Sends the spans that are still queued.
    pub async fn finish(self) {
        let Some(provider) = self.0 else { return };
        if let Ok(Err(error)) =
            tokio::task::spawn_blocking(move || provider.shutdown_with_timeout(FLUSH)).await
        {
            tracing::warn!(%error, "some spans were not exported");
        }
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
        None => Ok(setting("OTEL_EXPORTER_OTLP_ENDPOINT")
            .or(setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"))
            .is_some()),
    }
}

fn provider(service: &str) -> Result<SdkTracerProvider> {
    let of_traces = |name| {
        setting(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
            .or(setting(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    let is_grpc_over_tls = of_traces("PROTOCOL")
        .is_some_and(|protocol| protocol.eq_ignore_ascii_case("grpc"))
        && of_traces("ENDPOINT").is_some_and(|endpoint| endpoint.starts_with("https://"));
    // Left to itself, that exporter trusts no authority.
    let exporter = match SpanExporter::builder() {
        builder if is_grpc_over_tls => builder
            .with_tonic()
            .with_tls_config(ClientTlsConfig::new().with_enabled_roots())
            .build(),
        builder => builder.build(),
    };
    let exporter = exporter.context("cannot set up the OTLP exporter")?;
    let is_named = setting("OTEL_SERVICE_NAME").is_some()
        || setting("OTEL_RESOURCE_ATTRIBUTES")
            .is_some_and(|attributes| attributes.contains("service.name="));
    let resource = if is_named {
        Resource::builder()
    } else {
        Resource::builder().with_service_name(service.to_owned())
    };
    Ok(SdkTracerProvider::builder()
        .with_batch_exporter(exporter)
        .with_resource(resource.build())
        .build())
}
