//! Formats log events as lines of JSON.

use std::{fmt, time::SystemTime};

use opentelemetry::{Context, trace::TraceContextExt};
use serde_json::json;
use tracing::{Event, Subscriber, field::Field};
use tracing_subscriber::{
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

/// Writes each event as one JSON object, with the ids of the current trace if it is being recorded.
pub struct JsonLines {
    /// The name of this process, which is put in every line.
    pub service: String,
}

impl<S, N> FormatEvent<S, N> for JsonLines
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut line = json!({
            "time": humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            "level": event.metadata().level().as_str().to_lowercase(),
            "service": self.service,
        });
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            line[field.name()] = format!("{value:?}").into();
        });
        let span = Context::current().span().span_context().clone();
        if span.is_sampled() {
            line["trace_id"] = span.trace_id().to_string().into();
            line["span_id"] = span.span_id().to_string().into();
        }
        writeln!(out, "{line}")
    }
}
