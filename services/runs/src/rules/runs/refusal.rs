//! The words for why a run was not allowed to start.

use paddock_api::{
    Error,
    runs::{AdmissionFault, Ruling},
};
use paddock_trust::Reason;

const MAX_DETAIL: usize = 1 << 10;

/// Every condition that `error` names, for the run's record.
pub fn admission_faults(error: &Error) -> Vec<AdmissionFault> {
    if error.violations.is_empty() {
        let detail = match &error.next {
            Some(next) => format!("{}: {next}", error.message),
            None => error.message.clone(),
        };
        return vec![admission_fault(error.reason, &detail)];
    }
    error
        .violations
        .iter()
        .map(|violation| admission_fault(violation.reason, &violation.detail))
        .collect()
}

/// What is recorded for a run that policy admitted, and that its runner then refused.
pub fn not_isolated() -> AdmissionFault {
    let detail = "its runner could not show that the sandbox was closed; \
        `paddock logs` has what it found";
    admission_fault(Reason::LowTrustIsolationUnavailable, detail)
}

/// The fault in its reason's general words. The detail names parts of the agent's configuration.
pub fn without_detail(fault: &AdmissionFault) -> AdmissionFault {
    let detail = match fault.reason.parse() {
        Ok(reason) => Error::plain(reason).message.clone(),
        Err(_) => String::new(),
    };
    AdmissionFault {
        reason: fault.reason.clone(),
        detail,
    }
}

/// The whole log of a run that was refused with `error`.
pub fn log_text(error: &Error) -> String {
    let mut text = format!("paddock: refused ({}): {}\n", error.reason, error.message);
    for also in error.violations.iter().skip(1) {
        text += &format!("  also ({}): {}\n", also.reason, also.detail);
    }
    text
}

/// The error for a run that a budget keeps from starting.
pub fn over_budget(ruling: Ruling) -> Error {
    let reason = ruling.reason.parse().unwrap_or(Reason::BudgetExhausted);
    Error::new(reason, ruling.message).next("see `paddock budget list`")
}

fn admission_fault(reason: Reason, detail: &str) -> AdmissionFault {
    AdmissionFault {
        reason: reason.to_string(),
        detail: detail[..detail.floor_char_boundary(MAX_DETAIL)].into(),
    }
}
