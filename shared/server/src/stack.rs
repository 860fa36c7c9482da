//! The middleware around every handler. From the outside in, a call meets:
//!
//! 1. a refusal, unless its method declares an access rule;
//! 2. a span and metrics;
//! 3. load shedding;
//! 4. a deadline and a size limit;
//! 5. on the way out, a check that a successful handler made an access decision.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use http_body_util::{BodyExt, LengthLimitError, Limited};
use paddock_api::{
    CallInfo, Channel, Error, HttpRequest, HttpResponse, MAX_REQUEST, Method, Result,
};
use paddock_trust::Reason;
use tokio::{sync::Semaphore, time::timeout};
use tonic::{Code, Status, body::Body, service::Routes};
use tower::ServiceExt;
use tracing::{Instrument, Span};

use crate::trace;

/// The default number of calls that a service handles at a time.
pub const MAX_IN_FLIGHT: usize = 4_096;
/// The deadline of a call that asks for none, or for a later one.
pub(crate) const MAX_DEADLINE: Duration = Duration::from_secs(30);
/// Our timers fire this much early, so that our error, which has a reason, beats the transport's.
pub(crate) const DEADLINE_MARGIN: Duration = Duration::from_millis(2);
pub(crate) const TIMEOUT_HEADER: &str = "grpc-timeout";

/// Wraps a service's routes in the middleware.
pub fn stack(routes: Routes, max_in_flight: usize) -> Channel {
    let routes = routes.prepare();
    let in_flight = Arc::new(Semaphore::new(max_in_flight));
    Channel::new(move |request| {
        let routes = routes.clone();
        let in_flight = in_flight.clone();
        let method = Method::find(request.uri().path());
        // The span is made outside the future, while the caller's span is still the current one.
        let span = match method {
            Some(method) => trace::server_span(method, &request),
            None => Span::none(),
        };
        async move {
            let Some(method) = method else {
                return Err(Error::plain(Reason::MethodNotDeclared));
            };
            let start = Instant::now();
            let result = match in_flight.try_acquire() {
                Ok(_slot) => {
                    let handling = handle(routes, method, request);
                    handling.instrument(span.clone()).await
                }
                Err(_) => Err(shed_call()),
            };
            record_metrics(method, start, result.as_ref().err());
            trace::record_outcome(&span, result.as_ref().err());
            result.map_err(|error| error.during(method.action))
        }
    })
}

/// Counts a call that is refused because too many are in flight, and returns its error.
fn shed_call() -> Error {
    metrics::counter!("paddock_rpc_shed_total", "cause" => "in_flight").increment(1);
    Error::plain(Reason::Overloaded)
}

fn record_metrics(method: &'static Method, start: Instant, error: Option<&Error>) {
    let name = &method.path[1..];
    let code = trace::status_name(error);
    metrics::counter!("paddock_rpc_calls_total", "method" => name, "code" => code).increment(1);
    metrics::histogram!("paddock_rpc_duration_seconds", "method" => name).record(start.elapsed());
}

async fn handle(
    routes: Routes,
    method: &'static Method,
    mut request: HttpRequest,
) -> Result<HttpResponse> {
    let info = CallInfo::new(method, trace::trace_id(&Span::current()));
    request.extensions_mut().insert(info.clone());
    let time_allowed = deadline_of(&request).saturating_sub(DEADLINE_MARGIN);

    // A timeout drops the handler, which rolls back its transaction and cancels its own calls.
    let handling = routes.oneshot(request.map(limit_size));
    let Ok(Ok(response)) = timeout(time_allowed, handling).await else {
        // The routes themselves cannot fail, so this is the timeout.
        return Err(Error::plain(Reason::DeadlineExceeded));
    };
    if let Some(status) = Status::from_header_map(response.headers())
        && status.code() != Code::Ok
    {
        return Err(status.into());
    }
    if !info.was_decided() {
        let problem = format!("{} answered without a decision", method.path);
        return Err(Error::internal(problem));
    }
    Ok(response)
}

fn limit_size(body: Body) -> Body {
    let limited = Limited::new(body, MAX_REQUEST).map_err(|error| {
        if error.is::<LengthLimitError>() {
            Status::from(Error::too_large("request", MAX_REQUEST, "bytes"))
        } else {
            Status::from_error(error)
        }
    });
    Body::new(limited)
}

/// Returns how long a call may take: what it asks for, up to [`MAX_DEADLINE`].
pub(crate) fn deadline_of(request: &HttpRequest) -> Duration {
    let header = request.headers().get(TIMEOUT_HEADER);
    match header.and_then(|value| parse_timeout(value.to_str().ok()?)) {
        Some(requested) => requested.min(MAX_DEADLINE),
        None => MAX_DEADLINE,
    }
}

/// Parses gRPC's timeout format, which is a number followed by one letter for the unit.
fn parse_timeout(text: &str) -> Option<Duration> {
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3_600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deadline_for(header: &str) -> Duration {
        let mut request = HttpRequest::new(Body::empty());
        let value = header.parse().unwrap();
        request.headers_mut().insert(TIMEOUT_HEADER, value);
        deadline_of(&request)
    }

    #[test]
    fn a_caller_can_shorten_the_deadline_but_not_extend_it() {
        assert_eq!(deadline_for("250m"), Duration::from_millis(250));
        assert_eq!(deadline_for("7S"), Duration::from_secs(7));
        assert_eq!(deadline_for("1H"), MAX_DEADLINE);
    }

    #[test]
    fn a_timeout_that_cannot_be_read_gives_the_default_deadline() {
        for header in ["", "S", "5", "5x", "-5S", "99999999999S"] {
            assert_eq!(deadline_for(header), MAX_DEADLINE, "{header}");
        }
    }
}
