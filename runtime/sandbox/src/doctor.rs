//! What `paddock doctor` reports about this host.

use serde::Serialize;

/// The result of checking one thing that the sandbox needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct HostCheck {
    pub name: &'static str,
    pub ok: bool,
    pub detail: String,
    /// What to do about a failure. It may span several lines.
    pub fix: Option<String>,
}

impl HostCheck {
    pub(crate) fn passed(name: &'static str, detail: impl Into<String>) -> Self {
        Self {
            name,
            ok: true,
            detail: detail.into(),
            fix: None,
        }
    }

    pub(crate) fn failed(
        name: &'static str,
        detail: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            name,
            ok: false,
            detail: detail.into(),
            fix: Some(fix.into()),
        }
    }
}

/// Checks what the sandbox needs, and starts a real one. Blocks for a few milliseconds.
pub fn diagnose() -> Vec<HostCheck> {
    crate::host::checks()
}
