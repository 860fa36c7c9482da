//! Logs and traces. Spans are exported only when an `OTEL_*` variable asks for it.

use std::{collections::HashMap, env, time::Duration};

use anyhow::{Context, Result, bail};
use opentelemetry::{
    propagation::TextMapPropagator,
    trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, TraceState, TracerProvider},
};
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use paddock_api::{Error, HttpRequest, Method};
use paddock_trust::Class;
use tracing::{Instrument, Level, Span, field::Empty, level_filters::LevelFilter};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, filter::filter_fn, layer::SubscriberExt, util::SubscriberInitExt};

/// The only trace header that is read. `tracestate` and baggage are free text, and callers are not trusted.
const TRACEPARENT: &str = "traceparent";
/// How long an exit waits for a collector.
const FLUSH: Duration = Duration::from_secs(2);

pub struct Telemetry(Option<SdkTracerProvider>);

fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

impl Telemetry {
    /// `level` is the log level unless `PADDOCK_LOG` gives one.
    pub fn start(service: &str, level: LevelFilter) -> Result<Self> {
        let asked = setting("PADDOCK_LOG").map(|text| text.parse::<LevelFilter>()).transpose();
        let level = asked.context("PADDOCK_LOG must be off, error, warn, info or debug")?.unwrap_or(level);
        // Libraries log requests and queries when asked for detail, so only their errors are shown.
        let logged = filter_fn(move |item| {
            let ours = item.target().starts_with("paddock");
            item.is_event() && *item.level() <= level && (ours || *item.level() == Level::ERROR)
        });
        let logs = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_target(false)
            .with_filter(logged);

        let provider = is_export_wanted()?.then(|| provider(service)).transpose()?;
        let spans = provider.as_ref().map(|provider| {
            let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("paddock"));
            let layer = layer
                .with_location(false)
                .with_threads(false)
                .with_target(false)
                .with_tracked_inactivity(false);
            layer.with_filter(filter_fn(|item| item.is_span() && item.target().starts_with("paddock")))
        });
        tracing_subscriber::registry().with(logs).with(spans).try_init()?;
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
        Some(other) => bail!("OTEL_TRACES_EXPORTER is `{other}`, and Paddock has only `otlp` and `none`"),
        None => Ok(setting("OTEL_EXPORTER_OTLP_ENDPOINT")
            .or(setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"))
            .is_some()),
    }
}

fn provider(service: &str) -> Result<SdkTracerProvider> {
    let exporter =
        opentelemetry_otlp::SpanExporter::builder().build().context("cannot set up the OTLP exporter")?;
    let is_named = setting("OTEL_SERVICE_NAME").is_some()
        || setting("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|attributes| attributes.contains("service.name="));
    let resource = if is_named {
        Resource::builder()
    } else {
        Resource::builder().with_service_name(service.to_owned())
    };
    Ok(SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource.build()).build())
}

/// A call's span. Its parent is the one in the request's header, else the current one.
pub(crate) fn server_span(method: &Method, request: &HttpRequest) -> Span {
    let span = tracing::info_span!(
        "rpc",
        otel.name = &method.path[1..],
        otel.kind = "server",
        otel.status_code = Empty,
        rpc.system.name = "grpc",
        rpc.method = &method.path[1..],
        error.type = Empty,
    );
    if let Some(header) = request.headers().get(TRACEPARENT).and_then(|value| value.to_str().ok()) {
        let carrier = HashMap::from([(TRACEPARENT.to_owned(), header.to_owned())]);
        // This fails only when tracing is off.
        let _ = span.set_parent(TraceContextPropagator::new().extract(&carrier));
    }
    span
}

/// A refusal is the service working as it should, so only its own failures mark the span as an error.
pub(crate) fn record_outcome(span: &Span, error: Option<&Error>) {
    let Some(error) = error else { return };
    span.record("error.type", <&str>::from(error.reason));
    if matches!(error.reason.class(), Class::Internal | Class::Unavailable | Class::Deadline) {
        span.record("otel.status_code", "error");
    }
}

pub(crate) fn trace_id(span: &Span) -> Option<String> {
    let context = span.context();
    Some(context.span().span_context()).filter(|span| span.is_valid()).map(|span| span.trace_id().to_string())
}

/// Makes the current span the parent of a call to another process.
pub(crate) fn propagate(request: &mut HttpRequest) {
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut carrier);
    if let Some(value) = carrier.get(TRACEPARENT).and_then(|text| text.parse().ok()) {
        request.headers_mut().insert(TRACEPARENT, value);
    }
}

/// Runs `work`, and the calls that it makes, outside every trace. It is for a loop that only waits for news.
pub async fn untraced<T>(work: impl Future<Output = T>) -> T {
    let span = tracing::info_span!(parent: None, "untraced");
    let unsampled =
        SpanContext::new(TraceId::from(1), SpanId::from(1), TraceFlags::NOT_SAMPLED, true, TraceState::NONE);
    let _ = span.set_parent(opentelemetry::Context::new().with_remote_span_context(unsampled));
    work.instrument(span).await
}
