//! The methods that exist, and the rule that each declares in its proto.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use paddock_trust::Service;
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use crate::common;

/// The four services that answer calls. Each has a proto package and a database of its own.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum ServiceName {
    Policy,
    Secrets,
    Interactions,
    Runs,
}

impl ServiceName {
    pub fn of_path(path: &str) -> Option<Self> {
        path.strip_prefix("/paddock.")?
            .split('.')
            .next()?
            .parse()
            .ok()
    }
}

#[derive(Debug)]
pub struct Method {
    /// `/package.Service/Method`.
    pub path: &'static str,
    pub action: &'static str,
    only_for: &'static [i32],
    /// Making the call twice is the same as making it once.
    pub is_repeatable: bool,
    /// It answers with a stream of messages.
    pub is_streaming: bool,
    /// Its caller can ask for the call to be held until there is something to say.
    pub may_wait: bool,
}

pub static METHODS: &[Method] = include!(concat!(env!("OUT_DIR"), "/methods.rs"));

impl Method {
    pub fn find(path: &str) -> Option<&'static Self> {
        METHODS.iter().find(|method| method.path == path)
    }

    pub fn is_internal(&self) -> bool {
        !self.only_for.is_empty()
    }

    /// Whether it is one of the methods for signing in, which take no credential.
    pub fn is_for_signing_in(&self) -> bool {
        self.action == "session.begin"
    }

    /// Whether one call of it serves many other calls, and so belongs in none of their traces.
    pub fn is_shared(&self) -> bool {
        self.path == "/paddock.policy.v1.GrantService/ReadChanges"
    }

    /// Whether a call may reach this method when `via` passes it on.
    pub fn admits(&self, via: Option<Service>) -> bool {
        !self.is_internal()
            || via.is_some_and(|via| self.only_for.contains(&common::Service::from(via).into()))
    }

    /// `package.Service` and `Method`.
    pub fn names(&self) -> (&'static str, &'static str) {
        self.path[1..].split_once('/').unwrap_or_default()
    }
}

/// What the server's stack tells a guard about a call, as a request extension.
#[derive(Clone, Debug)]
pub struct CallInfo {
    pub method: &'static Method,
    pub trace_id: Option<String>,
    decided: Arc<AtomicBool>,
}

impl CallInfo {
    pub fn new(method: &'static Method, trace_id: Option<String>) -> Self {
        Self {
            method,
            trace_id,
            decided: Arc::default(),
        }
    }

    pub fn mark_decided(&self) {
        self.decided.store(true, Ordering::Release);
    }

    /// The stack lets no success out unless a guard decided the call.
    pub fn was_decided(&self) -> bool {
        self.decided.load(Ordering::Acquire)
    }
}
