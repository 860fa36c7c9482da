//! Makes a span for each call, and carries a trace across processes and through stored records.
//!
//! A trace travels as a W3C `traceparent` string, both in a header and in the database.

use std::collections::HashMap;

use opentelemetry::{
    Context,
    propagation::TextMapPropagator,
    trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, TraceState},
};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use paddock_api::{Error, HttpRequest, Method};
use paddock_trust::Class;
use tonic::{Code, Status};
use tracing::{Instrument, Span, field::Empty};
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// This is the only trace header that is read. `tracestate` and baggage are free text, and callers
/// are not trusted.
const TRACEPARENT: &str = "traceparent";

/// Returns the `traceparent` of the current span, for storing, if that span is being recorded.
pub fn current() -> Option<String> {
    let traceparent = current_traceparent()?;
    let context = Span::current().context();
    if !context.span().span_context().is_sampled() {
        return None;
    }
    Some(traceparent)
}

/// Makes `span` a child of a stored or received span. Call it before `span` is entered.
pub fn set_parent(span: &Span, traceparent: &str) {
    if let Some(parent) = parse_traceparent(traceparent) {
        // This fails if tracing is off, and then there is nothing to do.
        let _ = span.set_parent(parent);
    }
}

/// Links `span` to a stored span that caused it.
pub fn link(span: &Span, traceparent: &str) {
    if let Some(cause) = parse_traceparent(traceparent) {
        span.add_link(cause.span().span_context().clone());
    }
}

/// Runs `work`, and the calls that it makes, outside every trace.
///
/// Use it for polling loops, which would otherwise fill a trace with spans that say nothing.
pub async fn untraced<T>(work: impl Future<Output = T>) -> T {
    let span = tracing::info_span!(parent: None, "untraced");
    // The children of a parent that is not sampled are not sampled either.
    let unsampled_parent = SpanContext::new(
        TraceId::from(1),
        SpanId::from(1),
        TraceFlags::NOT_SAMPLED,
        true,
        TraceState::NONE,
    );
    let _ = span.set_parent(Context::new().with_remote_span_context(unsampled_parent));
    work.instrument(span).await
}

/// Makes the span for a call. Its parent is the one in the request's header, or else the current
/// span.
///
/// A call that is made on behalf of many callers at once belongs to no trace, and gets no span.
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
    if let Some(header) = request.headers().get(TRACEPARENT)
        && let Ok(traceparent) = header.to_str()
    {
        set_parent(&span, traceparent);
    }
    span
}

/// Records how a call ended.
///
/// A refusal means that the service is working as it should, so only the service's own failures
/// mark the span as an error.
pub(crate) fn record_outcome(span: &Span, error: Option<&Error>) {
    if span.is_disabled() {
        return;
    }
    span.record("rpc.response.status_code", status_name(error));
    let Some(error) = error else {
        return;
    };
    span.record("error.type", <&str>::from(error.reason));
    if let Class::Internal | Class::Unavailable | Class::Deadline = error.reason.class() {
        span.record("otel.status_code", "error");
    }
}

/// Returns the name of a call's gRPC status, as spans and metrics spell it.
pub(crate) fn status_name(error: Option<&Error>) -> &'static str {
    let code = match error {
        Some(error) => Status::from(Error::plain(error.reason)).code(),
        None => Code::Ok,
    };
    match code {
        Code::Ok => "OK",
        Code::Cancelled => "CANCELLED",
        Code::Unknown => "UNKNOWN",
        Code::InvalidArgument => "INVALID_ARGUMENT",
        Code::DeadlineExceeded => "DEADLINE_EXCEEDED",
        Code::NotFound => "NOT_FOUND",
        Code::AlreadyExists => "ALREADY_EXISTS",
        Code::PermissionDenied => "PERMISSION_DENIED",
        Code::ResourceExhausted => "RESOURCE_EXHAUSTED",
        Code::FailedPrecondition => "FAILED_PRECONDITION",
        Code::Aborted => "ABORTED",
        Code::OutOfRange => "OUT_OF_RANGE",
        Code::Unimplemented => "UNIMPLEMENTED",
        Code::Internal => "INTERNAL",
        Code::Unavailable => "UNAVAILABLE",
        Code::DataLoss => "DATA_LOSS",
        Code::Unauthenticated => "UNAUTHENTICATED",
    }
}

/// Returns the id of the trace that `span` belongs to, if there is one.
pub(crate) fn trace_id(span: &Span) -> Option<String> {
    span.id()?;
    let context = span.context();
    let otel_span = context.span();
    let span_context = otel_span.span_context();
    if !span_context.is_valid() {
        return None;
    }
    Some(span_context.trace_id().to_string())
}

/// Makes the current span the parent of a call to another process.
pub(crate) fn propagate(request: &mut HttpRequest) {
    if let Some(traceparent) = current_traceparent()
        && let Ok(value) = traceparent.parse()
    {
        request.headers_mut().insert(TRACEPARENT, value);
    }
}

fn parse_traceparent(traceparent: &str) -> Option<Context> {
    let carrier = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
    if !context.span().span_context().is_valid() {
        return None;
    }
    Some(context)
}

fn current_traceparent() -> Option<String> {
    let span = Span::current();
    // With tracing off, the span has no id, and the rest is skipped.
    span.id()?;
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut carrier);
    carrier.remove(TRACEPARENT)
}
