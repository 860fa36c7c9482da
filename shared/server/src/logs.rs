//! Log lines as JSON.

use std::{fmt, time::SystemTime};

use opentelemetry::trace::TraceContextExt;
use serde_json::json;
use tracing::{Event, Subscriber, field::Field};
use tracing_subscriber::{
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

pub struct JsonLines(pub String);

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static>
    FormatEvent<S, N> for JsonLines
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let mut line = json!({"time": time, "level": event.metadata().level().as_str().to_lowercase(), "service": self.0});
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            line[field.name()] = format!("{value:?}").into()
        });
        let span = opentelemetry::Context::current()
            .span()
            .span_context()
            .clone();
        if span.is_sampled() {
            line["trace_id"] = span.trace_id().to_string().into();
            line["span_id"] = span.span_id().to_string().into();
        }
        writeln!(out, "{line}")
    }
}
