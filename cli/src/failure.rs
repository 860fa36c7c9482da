//! Says why a command failed, and picks its exit code.

use paddock_api::Error;
use paddock_text::inert_line;
use paddock_trust::{Class, Reason};

use crate::print::note;

const FAILED: i32 = 1;
pub const BAD_INPUT: i32 = 2;
pub const REFUSED: i32 = 3;

/// The API's error, if that is what `error` is.
pub fn from_api(error: &anyhow::Error) -> Option<Error> {
    error.downcast_ref::<Error>().cloned().or_else(|| {
        error
            .downcast_ref::<tonic::Status>()
            .cloned()
            .map(Error::from)
    })
}

pub fn exit_code(error: &anyhow::Error) -> i32 {
    if error.is::<crate::input::Bad>()
        || error.is::<paddock_config::Fault>()
        || error.is::<paddock_config::Faults>()
    {
        return BAD_INPUT;
    }
    match from_api(error).map(|error| (error.reason, error.reason.class())) {
        None
        | Some(
            (Reason::Overloaded, _) | (_, Class::Internal | Class::Unavailable | Class::Deadline),
        ) => FAILED,
        Some((_, Class::Invalid)) => BAD_INPUT,
        Some(_) => REFUSED,
    }
}

/// The error and its causes on one line. A library's error often repeats its own cause, which is said once.
pub fn sentence(error: &anyhow::Error) -> String {
    if let Some(error) = from_api(error) {
        return error.message.clone();
    }
    error
        .chain()
        .map(ToString::to_string)
        .reduce(|said, cause| {
            if said.contains(&cause) {
                said
            } else {
                format!("{said}: {cause}")
            }
        })
        .unwrap_or_default()
}

pub fn report(error: &anyhow::Error) {
    let Some(error) = from_api(error) else {
        return note(format_args!(
            "paddock: {}",
            paddock_text::inert(&sentence(error))
        ));
    };
    let verb = if error.is_refusal() {
        "refused"
    } else {
        "failed"
    };
    note(format_args!(
        "paddock: {verb} ({}): {}",
        error.reason,
        inert_line(&error.message)
    ));
    for violation in error.violations.iter().skip(1) {
        note(format_args!(
            "  also ({}): {}",
            violation.reason,
            inert_line(&violation.detail)
        ));
    }
    for (label, text) in [("decided by", &error.source), ("next", &error.next)] {
        if let Some(text) = text {
            note(format_args!("  {label}: {}", inert_line(text)));
        }
    }
}
