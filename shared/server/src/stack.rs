//! The layers around every handler, outermost first: declared methods only, a span, load shedding, a
//! deadline, a size limit, and a last look at the response.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use http_body_util::{BodyExt, LengthLimitError, Limited};
use paddock_api::{
    CallInfo, Channel, Error, HttpRequest, HttpResponse, MAX_REQUEST, Method, Result,
};
use paddock_trust::Reason;
use tokio::sync::Semaphore;
use tonic::{Code, Status, body::Body, service::Routes};
use tower::ServiceExt;
use tracing::{Instrument, Span};

use crate::trace;

pub const MAX_IN_FLIGHT: usize = 4_096;
/// The deadline of a call that brings none, or a later one.
pub(crate) const MAX_DEADLINE: Duration = Duration::from_secs(30);
/// Lets this layer's answer, which has a reason, beat the transport's own timer.
pub(crate) const DEADLINE_MARGIN: Duration = Duration::from_millis(2);

pub fn stack(routes: Routes, max_in_flight: usize) -> Channel {
    let routes = routes.prepare();
    let in_flight = Arc::new(Semaphore::new(max_in_flight));
    Channel::new(move |request| {
        let routes = routes.clone();
        let in_flight = in_flight.clone();
        let method = Method::find(request.uri().path())
            .map(|method| (method, trace::server_span(method, &request)));
        async move {
            let (method, span) = method.ok_or_else(|| Error::plain(Reason::MethodNotDeclared))?;
            let began = Instant::now();
            let outcome = match in_flight.try_acquire() {
                Ok(_admitted) => {
                    handle(routes, method, request)
                        .instrument(span.clone())
                        .await
                }
                Err(_) => {
                    metrics::counter!("paddock_rpc_shed_total", "cause" => "in_flight")
                        .increment(1);
                    Err(Error::plain(Reason::Overloaded))
                }
            };
            let name = &method.path[1..];
            metrics::counter!("paddock_rpc_calls_total", "method" => name, "code" => trace::code(outcome.as_ref().err())).increment(1);
            metrics::histogram!("paddock_rpc_duration_seconds", "method" => name)
                .record(began.elapsed());
            trace::record_outcome(&span, outcome.as_ref().err());
            outcome.map_err(|error| error.during(method.action))
        }
    })
}

async fn handle(
    routes: Routes,
    method: &'static Method,
    mut request: HttpRequest,
) -> Result<HttpResponse> {
    let info = CallInfo::new(method, trace::trace_id(&Span::current()));
    request.extensions_mut().insert(info.clone());
    let deadline = deadline_of(&request);

    // Dropping the handler rolls back its transaction and cancels its calls to other services.
    let response = tokio::time::timeout(
        deadline.saturating_sub(DEADLINE_MARGIN),
        routes.oneshot(request.map(limit)),
    );
    let Ok(response) = response
        .await
        .map_err(|_| Error::plain(Reason::DeadlineExceeded))?;
    match Status::from_header_map(response.headers()).filter(|status| status.code() != Code::Ok) {
        Some(status) => Err(status.into()),
        None if info.was_decided() => Ok(response),
        None => Err(Error::internal(format_args!(
            "{} answered without a decision",
            method.path
        ))),
    }
}

fn limit(body: Body) -> Body {
    Body::new(Limited::new(body, MAX_REQUEST).map_err(|error| {
        match error.downcast::<LengthLimitError>() {
            Ok(_) => Error::too_large("request", MAX_REQUEST, "bytes").into(),
            Err(other) => Status::from_error(other),
        }
    }))
}

pub(crate) fn deadline_of(request: &HttpRequest) -> Duration {
    requested_deadline(request).map_or(MAX_DEADLINE, |asked| asked.min(MAX_DEADLINE))
}

fn requested_deadline(request: &HttpRequest) -> Option<Duration> {
    let text = request.headers().get("grpc-timeout")?.to_str().ok()?;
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
