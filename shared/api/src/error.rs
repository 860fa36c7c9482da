//! The one error that crosses the wire: a gRPC status with `google.rpc.ErrorInfo`.

use std::{collections::HashMap, fmt, ops::Deref};

use paddock_trust::{Actor, Class, CompanyId, Reason, Refusal, Violation};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

const DOMAIN: &str = "paddock";

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

/// What an error says. All of it may be shown to the caller, so an internal cause goes to the log.
#[derive(Clone, Debug)]
pub struct Details {
    pub reason: Reason,
    pub message: String,
    pub action: Option<String>,
    /// The rule of the decision table that refused.
    pub rule: Option<String>,
    /// The policy source that decided.
    pub source: Option<String>,
    /// What the caller can do next.
    pub next: Option<String>,
    /// Every runtime condition that failed.
    pub violations: Vec<Violation>,
    /// The owner of a credential that has expired or been revoked. It is for the audit record, and
    /// is the only field that is not sent.
    pub bearer: Option<(CompanyId, Actor)>,
}

impl Error {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Details {
            reason,
            message,
            action: None,
            rule: None,
            source: None,
            next: None,
            violations: vec![],
            bearer: None,
        }))
    }

    /// Makes an error whose message is the reason's own meaning.
    pub fn plain(reason: Reason) -> Self {
        let meaning = reason.meaning().trim_end_matches('.');
        Self::new(
            reason,
            format!("{}{}", meaning[..1].to_lowercase(), &meaning[1..]),
        )
    }

    pub fn invalid(field: &str, problem: impl fmt::Display) -> Self {
        Self::new(Reason::InvalidArgument, format!("`{field}` {problem}"))
    }

    pub fn too_large(field: &str, limit: usize, unit: &str) -> Self {
        Self::new(
            Reason::LimitExceeded,
            format!("`{field}` is past its limit of {limit} {unit}"),
        )
    }

    pub fn not_found(what: &str) -> Self {
        Self::new(Reason::NotFound, format!("no such {what}"))
    }

    /// Logs `cause` and tells the caller nothing of it.
    pub fn internal(cause: impl fmt::Display) -> Self {
        tracing::error!(%cause, "internal error");
        Self::plain(Reason::Internal)
    }

    /// Makes the error for failed runtime conditions, with the first one's reason. Returns `None`
    /// if there are none.
    pub fn violations(violations: Vec<Violation>) -> Option<Self> {
        let first = violations.first()?;
        let mut error = Self::new(first.reason, &first.detail);
        error.0.violations = violations;
        Some(error)
    }

    /// Adds what the caller can do next.
    pub fn next(mut self, next: impl Into<String>) -> Self {
        self.0.next = Some(next.into());
        self
    }

    pub fn with_bearer(mut self, bearer: Option<(CompanyId, Actor)>) -> Self {
        self.0.bearer = bearer;
        self
    }

    /// Says which of several things the error is about.
    pub fn about(mut self, thing: impl fmt::Display) -> Self {
        self.0.message = format!("{thing}: {}", self.0.message);
        self
    }

    /// Names the action, unless one is named already.
    pub fn during(mut self, action: &str) -> Self {
        self.0.action.get_or_insert_with(|| action.to_owned());
        self
    }

    /// Whether the caller was refused, as opposed to the request being invalid or the service
    /// failing.
    pub fn is_refusal(&self) -> bool {
        matches!(self.reason.class(), Class::Denied | Class::Unauthenticated)
    }
}

impl Deref for Error {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.reason)
    }
}

impl std::error::Error for Error {}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let mut error = Self::new(refusal.reason, refusal.rule).next(refusal.next);
        error.0.rule = Some(refusal.rule.to_owned());
        error.0.source = refusal.source.map(|source| source.to_string());
        error
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let Details {
            reason,
            message,
            action,
            rule,
            source,
            next,
            violations,
            bearer: _,
        } = *error.0;
        let retryable = Some(reason.retryable().to_string());
        let metadata = [
            ("action", action),
            ("rule", rule),
            ("source", source),
            ("next", next),
            ("retryable", retryable),
        ];
        let metadata: HashMap<_, _> = metadata
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value?)))
            .collect();
        let mut details = ErrorDetails::with_error_info(reason.to_string(), DOMAIN, metadata);
        for violation in violations {
            details.add_precondition_failure_violation(
                violation.reason.to_string(),
                "run",
                violation.detail,
            );
        }
        let code = match reason.class() {
            Class::Unauthenticated => Code::Unauthenticated,
            Class::Denied => Code::PermissionDenied,
            Class::Invalid => Code::InvalidArgument,
            Class::NotFound => Code::NotFound,
            Class::Exists => Code::AlreadyExists,
            Class::Precondition => Code::FailedPrecondition,
            Class::Contested => Code::Aborted,
            Class::Exhausted => Code::ResourceExhausted,
            Class::Deadline => Code::DeadlineExceeded,
            Class::Unavailable => Code::Unavailable,
            Class::Internal => Code::Internal,
        };
        Self::with_error_details(code, message, details)
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let details = status.get_error_details();
        let Some((info, Ok(reason))) = details.error_info().map(|info| (info, info.reason.parse()))
        else {
            return from_transport(&status);
        };
        let get = |key| info.metadata.get(key).cloned();
        let violations = details
            .precondition_failure()
            .into_iter()
            .flat_map(|failure| &failure.violations);
        let violations = violations.filter_map(|v| {
            Some(Violation {
                reason: v.r#type.parse().ok()?,
                detail: v.description.clone(),
            })
        });
        Self(Box::new(Details {
            bearer: None,
            reason,
            message: status.message().to_owned(),
            action: get("action"),
            rule: get("rule"),
            source: get("source"),
            next: get("next"),
            violations: violations.collect(),
        }))
    }
}

/// Gives a reason to a status that the gRPC library made.
fn from_transport(status: &Status) -> Error {
    match status.code() {
        Code::OutOfRange | Code::ResourceExhausted => {
            Error::too_large("request", crate::MAX_REQUEST, "bytes")
        }
        Code::Unimplemented => Error::plain(Reason::MethodNotDeclared),
        Code::DeadlineExceeded => Error::plain(Reason::DeadlineExceeded),
        Code::Internal => Error::new(Reason::InvalidArgument, status.message()),
        _ => Error::new(Reason::Unavailable, status.message()),
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn every_reason_survives_the_wire() {
        for reason in Reason::iter() {
            let sent =
                Error::from(Refusal::new(reason, "the rule", "the way")).during("issue.read");
            let received = Error::from(Status::from(sent.clone()));
            assert_eq!(format!("{received:?}"), format!("{sent:?}"));
        }
    }
}
