//! One payer's budget and usage.

use std::time::{Duration, UNIX_EPOCH};

use paddock_api::{
    Time,
    runs::{self as pb, Budget, Decision, Level, Limits, Payer, Ruling, StopReason, Usage},
};
use paddock_trust::{AnyId, CompanyId, Id, Reason};

use super::amounts::{Resource, difference, limits_from, lower, sum};
use crate::rules::notices::{Event, Notice};

const WARN_AT_PERCENT: u32 = 80;
const DAY: Duration = Duration::from_secs(86_400);

/// The account of a run, an agent, a project or the company. It is stored as this message.
#[derive(Clone, prost::Message)]
pub struct Account {
    #[prost(message, required, tag = "1")]
    pub budget: Budget,
    #[prost(message, optional, tag = "2")]
    spent: Option<Usage>,
    #[prost(message, optional, tag = "3")]
    spent_this_month: Option<Usage>,
    #[prost(message, optional, tag = "4")]
    reserved: Option<Usage>,
    /// The month that `spent_this_month` is for, as `2027-01`.
    #[prost(string, tag = "5")]
    month: String,
    #[prost(bool, tag = "6")]
    pub paused: bool,
    /// It was nearly spent when it was last stored.
    #[prost(bool, tag = "7")]
    warned: bool,
    /// For a run, its steps with an outside effect that are running or whose outcome is unknown,
    /// with those of its children.
    #[prost(uint32, tag = "8")]
    pub open_effects: u32,
}

/// How one of an account's limits stands.
pub struct Allowance {
    pub resource: Resource,
    pub limit: u64,
    pub spent: u64,
    pub reserved: u64,
}

impl Allowance {
    /// What is neither spent nor reserved.
    pub fn left(&self) -> u64 {
        self.limit
            .saturating_sub(self.spent)
            .saturating_sub(self.reserved)
    }

    fn percent_used(&self) -> u32 {
        let used = u128::from(self.spent) + u128::from(self.reserved);
        let percent = used * 100 / u128::from(self.limit.max(1));
        percent.try_into().unwrap_or(u32::MAX)
    }

    /// Reservations come and go, so they do not count here.
    fn is_nearly_spent(&self) -> bool {
        let threshold = u128::from(self.limit) * u128::from(WARN_AT_PERCENT);
        self.spent > 0 && u128::from(self.spent) * 100 >= threshold
    }
}

/// The month of `time` in UTC, as `2027-01`.
fn month_at(time: Time) -> String {
    let date = humantime::format_rfc3339(UNIX_EPOCH + time.since(Time(0)));
    date.to_string().chars().take(7).collect()
}

impl Account {
    pub fn payer(&self) -> Payer {
        self.budget.payer.clone().unwrap_or_default()
    }

    pub fn level(&self) -> Level {
        self.budget
            .payer
            .as_ref()
            .map(Payer::level)
            .unwrap_or_default()
    }

    pub fn belongs_to(&self, payer: &Payer) -> bool {
        self.budget.payer.as_ref() == Some(payer)
    }

    /// Starts a new month if one has begun. A clock that steps back does not start one, and a clock
    /// that was far ahead is not waited for.
    pub fn roll_month(&mut self, now: Time) {
        let month = month_at(now);
        if month > self.month {
            self.month = month;
            self.spent_this_month = None;
        } else if month < self.month && month_at(now + DAY) < self.month {
            self.month = month;
        }
    }

    /// Each limit that it has, the lifetime ones first.
    pub fn allowances(&self) -> impl Iterator<Item = Allowance> {
        let lifetime = self.allowances_of(self.budget.lifetime, self.spent);
        let monthly = self.allowances_of(self.budget.monthly, self.spent_this_month);
        lifetime.chain(monthly)
    }

    fn allowances_of(
        &self,
        limits: Option<Limits>,
        spent: Option<Usage>,
    ) -> impl Iterator<Item = Allowance> {
        let mut reserved = self.reserved.unwrap_or_default();
        // Each run reserves its whole timeout, so counting that would let only a few of a tree's
        // runs go at once.
        if self.level() == Level::Run {
            reserved.time_millis = 0;
        }
        Resource::ALL.into_iter().filter_map(move |resource| {
            Some(Allowance {
                resource,
                limit: resource.limit_in(limits)?,
                spent: resource.amount_in(spent.unwrap_or_default()),
                reserved: resource.amount_in(reserved),
            })
        })
    }

    /// How much of its fullest limit is spent or reserved.
    pub fn percent_used(&self) -> u32 {
        self.allowances()
            .map(|allowance| allowance.percent_used())
            .max()
            .unwrap_or(0)
    }

    pub fn needs_warning(&self) -> bool {
        self.percent_used() >= WARN_AT_PERCENT
    }

    /// Notes whether it is nearly spent, and returns a notice if it has just become so.
    pub fn update_warning(&mut self, company: CompanyId) -> Option<Notice> {
        let was_warned = self.warned;
        let is_nearly_spent = self
            .allowances()
            .any(|allowance| allowance.is_nearly_spent());
        self.warned = is_nearly_spent;
        if was_warned || !is_nearly_spent {
            return None;
        }
        let payer = self.payer();
        let agent = if payer.level() == Level::Agent {
            payer.id.parse().ok()
        } else {
            None
        };
        let notice = Notice::new(
            Event::BudgetWarning,
            company,
            AnyId::target(&payer.id),
            payer.level(),
        );
        Some(notice.on(None, agent))
    }

    /// Replaces its limits with those of `budget`.
    pub fn set_limits(&mut self, budget: &Budget) {
        self.budget.lifetime = None;
        self.budget.monthly = None;
        self.budget.per_run = None;
        self.lower_limits(budget);
    }

    /// Takes each limit of `budget` that is stricter than its own.
    pub fn lower_limits(&mut self, budget: &Budget) {
        self.budget.lifetime = lower(self.budget.lifetime, budget.lifetime);
        self.budget.monthly = lower(self.budget.monthly, budget.monthly);
        self.budget.per_run = lower(self.budget.per_run, budget.per_run);
    }

    /// Adds to its lifetime and monthly limits. Returns whether there was a limit to add to.
    pub fn raise(&mut self, by: Usage) -> bool {
        let before = self.budget.clone();
        self.budget.lifetime = raised(before.lifetime, by);
        self.budget.monthly = raised(before.monthly, by);
        self.budget != before
    }

    pub fn reserve(&mut self, usage: Usage) {
        self.reserved = Some(sum(self.reserved.unwrap_or_default(), usage));
    }

    /// Gives a reservation back, and charges `used`, even if that is more.
    pub fn settle(&mut self, reserved: Usage, used: Usage) {
        self.reserved = Some(difference(self.reserved.unwrap_or_default(), reserved));
        self.spent = Some(sum(self.spent.unwrap_or_default(), used));
        self.spent_this_month = Some(sum(self.spent_this_month.unwrap_or_default(), used));
    }

    /// Replaces the charge `before`, which was made at `charged_at`, with `after`.
    pub fn correct(&mut self, before: Usage, after: Usage, charged_at: Time) {
        self.spent = Some(corrected(self.spent, before, after));
        if self.month == month_at(charged_at) {
            self.spent_this_month = Some(corrected(self.spent_this_month, before, after));
        }
    }

    /// A ruling that stops a run because of this account.
    pub fn stop(&self, reason: Reason, stop_reason: StopReason, message: String) -> Ruling {
        Ruling {
            decision: Decision::Stop.into(),
            reason: reason.to_string(),
            stop_reason: stop_reason.into(),
            payer: Some(self.payer()),
            message,
            ..Ruling::default()
        }
    }

    pub fn message(&self) -> pb::Account {
        pb::Account {
            budget: Some(self.budget.clone()),
            spent: Some(self.spent.unwrap_or_default()),
            spent_this_month: Some(self.spent_this_month.unwrap_or_default()),
            reserved: Some(self.reserved.unwrap_or_default()),
            percent: self.percent_used(),
            warning: self.needs_warning(),
            paused: self.paused,
        }
    }
}

fn raised(limits: Option<Limits>, by: Usage) -> Option<Limits> {
    limits_from(|resource| {
        let limit = resource.limit_in(limits)?;
        Some(limit.saturating_add(resource.amount_in(by)))
    })
}

fn corrected(spent: Option<Usage>, before: Usage, after: Usage) -> Usage {
    sum(difference(spent.unwrap_or_default(), before), after)
}
