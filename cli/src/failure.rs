//! Says why a command failed, and picks its exit code.

pub use paddock_server::failure::{from_api, sentence};
use paddock_text::{inert, inert_line};
use paddock_trust::{Class, Reason};

use crate::{input, print::note};

/// The exit code when Paddock, or something that it depends on, did not work.
const FAILED: i32 = 1;
/// The exit code when the arguments or an input file are not valid.
pub const BAD_INPUT: i32 = 2;
/// The exit code when the server understood the request and said no.
pub const REFUSED: i32 = 3;

pub fn exit_code(error: &anyhow::Error) -> i32 {
    if error.is::<input::BadInput>()
        || error.is::<paddock_config::FileError>()
        || error.is::<paddock_config::FileErrors>()
    {
        return BAD_INPUT;
    }
    let Some(error) = from_api(error) else {
        return FAILED;
    };
    if error.reason == Reason::Overloaded {
        return FAILED;
    }
    match error.reason.class() {
        Class::Internal | Class::Unavailable | Class::Deadline => FAILED,
        Class::Invalid => BAD_INPUT,
        _ => REFUSED,
    }
}

/// Prints the error on standard error. An error from the API also gets its reason, the policy that
/// decided it, and what to do next.
pub fn report(error: &anyhow::Error) {
    let Some(error) = from_api(error) else {
        note(format_args!("paddock: {}", inert(&sentence(error))));
        return;
    };
    let verb = if error.is_refusal() {
        "refused"
    } else {
        "failed"
    };
    let message = inert_line(&error.message);
    note(format_args!(
        "paddock: {verb} ({}): {message}",
        error.reason
    ));
    // The first violation is the error itself.
    for violation in error.violations.iter().skip(1) {
        let detail = inert_line(&violation.detail);
        note(format_args!("  also ({}): {detail}", violation.reason));
    }
    if let Some(source) = &error.source {
        note(format_args!("  decided by: {}", inert_line(source)));
    }
    if let Some(next) = &error.next {
        note(format_args!("  next: {}", inert_line(next)));
    }
}

#[cfg(test)]
mod tests {
    use paddock_api::Error;

    use super::*;

    #[test]
    fn the_exit_code_tells_bad_input_refusal_and_failure_apart() {
        let code = |reason| exit_code(&Error::new(reason, "no").into());
        assert_eq!(code(Reason::ActionNotPermitted), REFUSED);
        assert_eq!(code(Reason::Unavailable), FAILED);
        assert_eq!(code(Reason::Overloaded), FAILED);
        assert_eq!(exit_code(&input::bad("not a number")), BAD_INPUT);
        assert_eq!(exit_code(&anyhow::anyhow!("the disk is full")), FAILED);
    }
}
