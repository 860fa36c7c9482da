//! Turns an error of any kind into text for a log or a terminal.

use paddock_api::Error;

/// Returns the API's error, if `error` is one or wraps one.
pub fn from_api(error: &anyhow::Error) -> Option<Error> {
    if let Some(error) = error.downcast_ref::<Error>() {
        return Some(error.clone());
    }
    let status = error.downcast_ref::<tonic::Status>()?;
    Some(Error::from(status.clone()))
}

/// Returns the error and its causes as one line.
///
/// A library's error often includes the text of its own cause, which is then not repeated.
pub fn sentence(error: &anyhow::Error) -> String {
    if let Some(error) = from_api(error) {
        return error.message.clone();
    }
    let mut line = error.to_string();
    for cause in error.chain().skip(1) {
        let cause = cause.to_string();
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn each_cause_is_given_once() {
        let error = anyhow!("connection refused")
            .context("cannot connect: connection refused")
            .context("cannot start");
        assert_eq!(
            sentence(&error),
            "cannot start: cannot connect: connection refused"
        );
    }
}
