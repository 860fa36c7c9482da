//! The five things that a budget counts, and arithmetic on all five at once.

use std::time::Duration;

use paddock_api::runs::{Limits, StopReason, Usage};

/// One of the things that a budget counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Steps,
    Tokens,
    ToolCost,
    Money,
    Time,
}

impl Resource {
    pub const ALL: [Self; 5] = [
        Self::Steps,
        Self::Tokens,
        Self::ToolCost,
        Self::Money,
        Self::Time,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Steps => "steps",
            Self::Tokens => "tokens",
            Self::ToolCost => "tool cost",
            Self::Money => "money",
            Self::Time => "time",
        }
    }

    /// Why a run stops when this runs out.
    pub fn stop_reason(self) -> StopReason {
        match self {
            Self::Steps => StopReason::StepLimit,
            Self::Tokens => StopReason::TokenExhausted,
            Self::ToolCost => StopReason::ToolBudgetExceeded,
            Self::Money => StopReason::CostExceeded,
            Self::Time => StopReason::DeadlineExceeded,
        }
    }

    /// Whether a reservation may come back. A step and its tool's cost are always charged.
    pub fn is_refundable(self) -> bool {
        !matches!(self, Self::Steps | Self::ToolCost)
    }

    pub fn amount_in(self, usage: Usage) -> u64 {
        match self {
            Self::Steps => usage.steps,
            Self::Tokens => usage.tokens,
            Self::ToolCost => usage.tool_cost,
            Self::Money => usage.money_micros,
            Self::Time => usage.time_millis,
        }
    }

    pub fn limit_in(self, limits: Option<Limits>) -> Option<u64> {
        let limits = limits?;
        match self {
            Self::Steps => limits.steps,
            Self::Tokens => limits.tokens,
            Self::ToolCost => limits.tool_cost,
            Self::Money => limits.money_micros,
            Self::Time => limits.time_millis,
        }
    }

    /// Writes an amount of it for a person.
    pub fn show(self, amount: u64) -> String {
        match self {
            Self::Money => paddock_api::money::show(amount),
            Self::Time => humantime::format_duration(Duration::from_millis(amount)).to_string(),
            _ => amount.to_string(),
        }
    }
}

/// Builds a usage from the amount of each resource.
pub fn usage_from(amount: impl Fn(Resource) -> u64) -> Usage {
    Usage {
        steps: amount(Resource::Steps),
        tokens: amount(Resource::Tokens),
        tool_cost: amount(Resource::ToolCost),
        money_micros: amount(Resource::Money),
        time_millis: amount(Resource::Time),
    }
}

/// Builds limits from the limit on each resource. It is `None` if nothing is limited.
pub fn limits_from(limit: impl Fn(Resource) -> Option<u64>) -> Option<Limits> {
    let limits = Limits {
        steps: limit(Resource::Steps),
        tokens: limit(Resource::Tokens),
        tool_cost: limit(Resource::ToolCost),
        money_micros: limit(Resource::Money),
        time_millis: limit(Resource::Time),
    };
    if limits == Limits::default() {
        None
    } else {
        Some(limits)
    }
}

pub fn sum(a: Usage, b: Usage) -> Usage {
    usage_from(|resource| resource.amount_in(a).saturating_add(resource.amount_in(b)))
}

pub fn difference(a: Usage, b: Usage) -> Usage {
    usage_from(|resource| resource.amount_in(a).saturating_sub(resource.amount_in(b)))
}

/// The stricter of two limits on each resource.
pub fn lower(a: Option<Limits>, b: Option<Limits>) -> Option<Limits> {
    limits_from(
        |resource| match (resource.limit_in(a), resource.limit_in(b)) {
            (Some(a), Some(b)) => Some(a.min(b)),
            (a, b) => a.or(b),
        },
    )
}

/// A usage of nothing but time.
pub fn time(duration: Duration) -> Usage {
    Usage {
        time_millis: duration.as_millis().try_into().unwrap_or(u64::MAX),
        ..Usage::default()
    }
}

/// A limit on nothing but time.
pub fn time_limit(duration: Duration) -> Limits {
    Limits {
        time_millis: Some(time(duration).time_millis),
        ..Limits::default()
    }
}
