//! Spans for calls, and how a trace crosses processes and stored records.

use std::collections::HashMap;

use opentelemetry::{
    Context,
    propagation::TextMapPropagator,
    trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, TraceState},
};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use paddock_api::{Error, HttpRequest, Method};
use paddock_trust::Class;
use tracing::{Instrument, Span, field::Empty};
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The only trace header that is read. `tracestate` and baggage are free text, and callers are not trusted.
const TRACEPARENT: &str = "traceparent";

fn read(traceparent: &str) -> Option<Context> {
    let carrier = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
    Some(TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier))
        .filter(|context| context.span().span_context().is_valid())
}

fn write() -> Option<String> {
    Span::current().id()?;
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut carrier);
    carrier.remove(TRACEPARENT)
}

/// The current span, if it is being recorded, in a form to store.
pub fn current() -> Option<String> {
    write().filter(|_| Span::current().context().span().span_context().is_sampled())
}

/// `span` must not have been entered yet. Without tracing, this does nothing.
pub fn set_parent(span: &Span, traceparent: &str) {
    read(traceparent).map(|parent| span.set_parent(parent));
}

pub fn link(span: &Span, traceparent: &str) {
    read(traceparent).inspect(|cause| span.add_link(cause.span().span_context().clone()));
}

/// A call's span. Its parent is the one in the request's header, else the current one.
pub(crate) fn server_span(method: &Method, request: &HttpRequest) -> Span {
    if method.is_shared() {
        return Span::none();
    }
    let span = tracing::info_span!(
        "rpc",
        otel.name = &method.path[1..],
        otel.kind = "server",
        otel.status_code = Empty,
        rpc.system.name = "grpc",
        rpc.method = &method.path[1..],
        rpc.response.status_code = Empty,
        error.type = Empty,
    );
    if let Some(header) = request
        .headers()
        .get(TRACEPARENT)
        .and_then(|value| value.to_str().ok())
    {
        set_parent(&span, header);
    }
    span
}

pub(crate) fn code(error: Option<&Error>) -> &'static str {
    const NAMES: &str = "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS PERMISSION_DENIED \
                         RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL UNAVAILABLE DATA_LOSS UNAUTHENTICATED";
    let number = error.map_or(0, |error| {
        tonic::Status::from(Error::plain(error.reason)).code() as usize
    });
    NAMES.split(' ').nth(number).unwrap_or("UNKNOWN")
}

/// A refusal is the service working as it should, so only its own failures mark the span as an error.
pub(crate) fn record_outcome(span: &Span, error: Option<&Error>) {
    if span.is_disabled() {
        return;
    }
    span.record("rpc.response.status_code", code(error));
    let Some(error) = error else { return };
    span.record("error.type", <&str>::from(error.reason));
    if matches!(
        error.reason.class(),
        Class::Internal | Class::Unavailable | Class::Deadline
    ) {
        span.record("otel.status_code", "error");
    }
}

pub(crate) fn trace_id(span: &Span) -> Option<String> {
    span.id()?;
    let context = span.context();
    Some(context.span().span_context())
        .filter(|span| span.is_valid())
        .map(|span| span.trace_id().to_string())
}

/// Makes the current span the parent of a call to another process.
pub(crate) fn propagate(request: &mut HttpRequest) {
    if let Some(value) = write().and_then(|text| text.parse().ok()) {
        request.headers_mut().insert(TRACEPARENT, value);
    }
}

/// Runs `work`, and the calls that it makes, outside every trace. It is for a loop that only waits for news.
pub async fn untraced<T>(work: impl Future<Output = T>) -> T {
    let span = tracing::info_span!(parent: None, "untraced");
    let unsampled = SpanContext::new(
        TraceId::from(1),
        SpanId::from(1),
        TraceFlags::NOT_SAMPLED,
        true,
        TraceState::NONE,
    );
    let _ = span.set_parent(opentelemetry::Context::new().with_remote_span_context(unsampled));
    work.instrument(span).await
}
