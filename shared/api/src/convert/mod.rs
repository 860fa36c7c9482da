//! Between wire messages and the types of `paddock-trust`. Reading validates; writing cannot fail.

mod identity;
mod policy;

pub use identity::{read_standing, write_identity};
pub use policy::read_policy;

/// Pairs a trust enum with the wire enum that has the same variants.
macro_rules! paired {
    ($($ours:ty => $wire:ty { $($variant:ident),* })*) => {$(
        impl From<$ours> for $wire {
            fn from(value: $ours) -> Self {
                match value { $(<$ours>::$variant => Self::$variant,)* }
            }
        }

        impl $wire {
            /// `None` for "unspecified".
            pub fn known(self) -> Option<$ours> {
                match self {
                    $(Self::$variant => Some(<$ours>::$variant),)*
                    Self::Unspecified => None,
                }
            }
        }
    )*};
}

paired! {
    paddock_trust::Preset => crate::common::Preset { Standard, LowTrustReview }
    paddock_trust::ActorKind => crate::common::ActorKind { Person, AgentKey, Run, Bridge, Service }
    paddock_trust::RunKind => crate::common::RunKind { Task, SkillTest, Watchdog }
    paddock_trust::Service => crate::common::Service {
        Secrets, Interactions, Runs, Runner, Gateway
    }
    paddock_trust::Rank => crate::policy::Rank { Agent, Project, Issue, Run }
    paddock_trust::Role => crate::policy::Role { Viewer, Approver, Admin }
    paddock_trust::table::Mode => crate::secrets::Mode { Brokered, Injected, Fetched }
}

impl crate::common::Owner {
    /// `None` for "unspecified".
    pub fn known(self) -> Option<paddock_trust::EnvOwner> {
        match self {
            Self::Unspecified => None,
            Self::Agent => Some(paddock_trust::EnvOwner::Agent),
            Self::Project => Some(paddock_trust::EnvOwner::Project),
            Self::Environment => Some(paddock_trust::EnvOwner::Environment),
        }
    }
}

impl From<&crate::policy::Guardrail> for paddock_guardrails::GuardrailRule {
    fn from(guardrail: &crate::policy::Guardrail) -> Self {
        let given = |text| crate::field::given(text).map(str::to_owned);
        Self {
            name: guardrail.name.clone(),
            decision: guardrail.decision().to_string(),
            reason: given(&guardrail.reason),
            command: given(&guardrail.command),
            path: given(&guardrail.path),
            access: guardrail.access.clone(),
        }
    }
}

impl crate::interactions::Payload {
    /// The payload's digest. Whoever answers a card sends it back, and runs compares it with what
    /// it asked.
    pub fn digest(&self) -> String {
        hex::encode(paddock_keys::digest(&[&prost::Message::encode_to_vec(
            self,
        )]))
    }
}

impl crate::policy::Runtime {
    /// The runtime that every sandbox driver states, and the only one that may run contained work.
    pub fn sandbox() -> Self {
        Self {
            driver: "sandbox".into(),
            workspace_mode: "isolated_workspace".into(),
            can_isolate: true,
        }
    }
}
