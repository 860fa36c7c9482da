//! The stable reasons for which a call fails. Clients and tests match these, never prose.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use crate::Source;

/// The broad kind of a failure. The transport maps each to a status code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Unauthenticated,
    Denied,
    Invalid,
    NotFound,
    Exists,
    Precondition,
    Contested,
    Exhausted,
    Deadline,
    Unavailable,
    Internal,
}

macro_rules! reasons {
    ($($class:ident { $($name:ident: $meaning:literal,)* })*) => {
        /// Why a call failed.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Display, EnumIter, EnumString, IntoStaticStr, Serialize, Deserialize)]
        #[strum(serialize_all = "snake_case")]
        #[serde(rename_all = "snake_case")]
        pub enum Reason {
            $($(#[doc = $meaning] $name,)*)*
        }

        impl Reason {
            pub fn class(self) -> Class {
                match self { $($(Self::$name)|* => Class::$class,)* }
            }

            /// The reason's line in the manual.
            pub fn meaning(self) -> &'static str {
                match self { $($(Self::$name => $meaning,)*)* }
            }
        }
    };
}

reasons! {
    Unauthenticated {
        CredentialMissing: "The call carried no credential.",
        CredentialInvalid: "The credential is malformed, unknown or wrongly signed.",
        CredentialExpired: "The key or token is past its expiry.",
        SignInRefused:
            "The code is wrong, used or too old, or the identity provider gives the person no \
             role.",
        CredentialRevoked: "The key was revoked, or its owner was disabled.",
        RunEnded: "The token's run has ended, or its lease has lapsed.",
    }
    Denied {
        ActionNotPermitted: "This kind of identity may never take this action.",
        RoleTooLow: "The person's role does not cover this action.",
        NotFoundOrDenied: "The target does not exist, or the caller may not see it.",
        OutsideTrustBoundary: "The issue does not exist, or is not inside the caller's boundary.",
        OutsideSubtree: "The issue is not the run's own or one of its descendants.",
        OutsideBridgeScope: "The bridge key's scope does not cover the target.",
        ParentCommentDenied: "A contained run reports by verdict, never by comment on its parent.",
        AgentNotAllowed: "The boundary or bridge scope does not list that agent.",
        RunTainted: "The run has taken in untrusted text.",
        CardAudienceMismatch:
            "The card is for people only, is addressed to someone else, or is the caller's \
             own.",
        ServiceCredentialRequired: "Only one of Paddock's own services may call this method.",
        MethodNotDeclared:
            "The method does not exist, has no declared rule, or is not offered at this \
             address.",
        InvalidAuthorizationPolicy: "A policy document is malformed.",
        UnsupportedTrustPreset: "A policy document names a preset that does not exist.",
        CrossCompanyBoundary: "A policy source or its boundary belongs to another company.",
        MissingLowTrustBoundaryScope:
            "The policy sources require containment, but leave no issues in scope.",
        LowTrustIsolationUnavailable: "The runner cannot isolate workspaces.",
        LowTrustRequiresIsolatedWorkspace: "A contained run needs the mode `isolated_workspace`.",
        LowTrustBoundaryMismatch: "The run's issue is not inside its boundary.",
        LowTrustRequiresSandboxEnvironment: "A contained run needs the `sandbox` driver.",
        LowTrustInlineSensitiveEnvDenied: "An inline environment value looks like a credential.",
        SecretBindingMissing: "No binding lets this run use the secret in this way.",
        BindingNotAllowed: "The run's boundary does not grant the binding.",
        ToolNotDeclared: "The operator has not declared the tool, or its schema has changed since.",
        ToolClassNotAllowed: "The run's boundary does not grant the tool's class.",
        ManifestDenied: "No rule of the skill's manifest permits the step, or one denies it.",
        GuardrailDenied: "One of the operator's guardrails denies the step.",
        ApprovalRequired: "A person has to agree to the step first.",
        ApprovalRejected: "A person rejected this step, and that holds for the rest of the run.",
        ApprovalExpired: "No approver accepted the step in time.",
        EgressNotListed: "That host, method and path are not listed for the run.",
        PrivateAddress:
            "The host's address is private or link-local, and the operator has not listed it as \
             such.",
        ProviderFeatureDenied:
            "A model request asks the provider to fetch, run or keep something, or has a field \
             that the gateway does not know.",
        SecretInArguments:
            "A call that the gateway would carry out holds a secret that was issued to the \
             run.",
        ModelNotPriced: "A budget for money covers the run, and the model has no price.",
        LowTrustRuntimeServicesDenied: "Runtime services need the tool class `runtime.manage`.",
    }
    Invalid {
        InvalidArgument: "A field is missing or malformed. The message names it.",
        StepKeyReused:
            "The step's key was already used on this issue, for another tool or other \
             arguments.",
        RequestIdReused: "The request id was already used for a different request.",
    }
    NotFound {
        NotFound: "Nothing in the caller's company has that id or name.",
    }
    Exists {
        AlreadyExists: "The name, id or idempotency key is taken.",
    }
    Precondition {
        IllegalTransition: "The issue, run or card cannot make that move from its current state.",
        IssueCheckedOut: "Another run holds the issue. The message names it.",
        IssueBlocked: "The issue has blockers that are not done.",
        BlockerCycle: "The issue would wait, directly or through others, for itself.",
        AgentAtCapacity: "The agent has as many runs as its `concurrency` allows.",
        SubtreeChanged:
            "The subtree has changed since the watchdog was woken, or the caller is not its \
             watchdog.",
        CheckoutLost: "The run no longer holds its issue.",
        StaleTarget: "The digest given is not that of the card's target.",
        SecretDisabled: "The secret is disabled.",
        SecretUnreadable:
            "The value cannot be read: its master key or provider entry is gone, or its command \
             failed.",
        StepInProgress: "A step with the same key has begun and has not finished.",
        StepOutcomeUnknown:
            "A step with the same key may or may not have happened. A person must settle it.",
        BudgetExhausted: "A budget has no room for the step or the run.",
        NoProgress: "The run's steps keep failing or being denied.",
        Paused: "The run's agent, project or company is paused.",
        LastAdmin: "The change would leave the company with no admin who can sign in.",
    }
    Contested {
        EtagMismatch: "Someone else changed the resource. Read it again and retry.",
    }
    Exhausted {
        LimitExceeded: "A size, depth or count is past its documented limit.",
        Overloaded: "The service is shedding load. Retry with back-off.",
    }
    Deadline {
        DeadlineExceeded:
            "The call did not finish in time. A retry with the same request id is safe.",
    }
    Unavailable {
        Unavailable: "A service, database or provider that the call needs cannot be reached.",
        StorageUnwritable: "The database's disk is full or read-only.",
    }
    Internal {
        Internal: "An internal error in Paddock. The server's log has the cause.",
    }
}

impl Reason {
    /// Whether making the same call again can succeed with nothing else changed.
    pub fn retryable(self) -> bool {
        self == Self::Overloaded || matches!(self.class(), Class::Deadline | Class::Unavailable)
    }
}

/// A "no" from the decision table. Its text is fixed, so it can carry nothing that a caller wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub reason: Reason,
    /// The rule that refused, as a sentence.
    pub rule: &'static str,
    /// The legal way forward.
    pub next: &'static str,
    /// The policy source that decided, when one did.
    pub source: Option<Source>,
}

impl Refusal {
    pub const fn new(reason: Reason, rule: &'static str, next: &'static str) -> Self {
        Self {
            reason,
            rule,
            next,
            source: None,
        }
    }

    pub fn by(self, source: impl Into<Option<Source>>) -> Self {
        Self {
            source: source.into(),
            ..self
        }
    }
}
