//! The accounts that one run draws on, taken together.

use std::time::Duration;

use paddock_api::{
    Time,
    runs::{Level, Limits, Payer, Ruling, StopReason, Usage},
};
use paddock_trust::Reason;

use super::{
    account::{Account, Allowance},
    amounts::{self, Resource, limits_from, lower, usage_from},
};

/// What a run may use when neither it nor any budget says.
const RUN_DEFAULTS: Limits = Limits {
    steps: Some(10_000),
    tokens: Some(100_000_000),
    tool_cost: Some(1_000_000),
    money_micros: Some(100_000_000),
    time_millis: None,
};

pub struct Ledger {
    /// From the run outwards, so that the narrowest budget is the one that a refusal names.
    pub accounts: Vec<Account>,
}

/// What a step is charged of the usage that its run reports.
pub struct CappedUsage {
    pub charged: Usage,
    /// The ruling that halts the run, if it reported more than that.
    pub halt: Option<Ruling>,
}

impl Ledger {
    pub fn new(mut accounts: Vec<Account>) -> Self {
        accounts.sort_by_key(Account::level);
        Self { accounts }
    }

    pub fn account_of(&mut self, payer: &Payer) -> Option<&mut Account> {
        self.accounts
            .iter_mut()
            .find(|account| account.belongs_to(payer))
    }

    /// Why `run` cannot have `wanted`, if it cannot. The ruling is retryable if only other
    /// reservations are in the way, which may come back once they are settled.
    pub fn refusal(&self, wanted: Usage, run: &Payer) -> Option<Ruling> {
        if let Some(account) = self.accounts.iter().find(|account| account.paused) {
            let message = format!("the {} is paused", account.level());
            return Some(account.stop(Reason::Paused, StopReason::Paused, message));
        }
        let mut first_retryable = None;
        for account in &self.accounts {
            for allowance in account.allowances() {
                let needed = allowance.resource.amount_in(wanted);
                let limit = u128::from(allowance.limit);
                let without_reservations = u128::from(allowance.spent) + u128::from(needed);
                let with_reservations = without_reservations + u128::from(allowance.reserved);
                let at_least = if allowance.resource.is_refundable() {
                    without_reservations
                } else {
                    with_reservations
                };
                if at_least > limit {
                    return Some(exhausted(account, &allowance, needed, run));
                }
                if needed > 0 && with_reservations > limit && first_retryable.is_none() {
                    first_retryable = Some(Ruling {
                        retryable: true,
                        ..exhausted(account, &allowance, needed, run)
                    });
                }
            }
        }
        first_retryable
    }

    /// The least of each resource that any budget has not spent, whatever is reserved.
    pub fn unspent(&self) -> Usage {
        self.least_left(|allowance| allowance.spent)
    }

    /// Cuts the tokens and money of `most` down to what is not spent yet, but not below `least`.
    ///
    /// A step that needs nothing at the least takes only what no other step has reserved, and so
    /// never has to wait.
    pub fn shrink_to_fit(&self, most: Usage, least: Usage) -> Usage {
        let left = if least == Usage::default() {
            self.least_left(|allowance| allowance.spent.saturating_add(allowance.reserved))
        } else {
            self.unspent()
        };
        Usage {
            tokens: most.tokens.min(left.tokens.max(least.tokens)),
            money_micros: most
                .money_micros
                .min(left.money_micros.max(least.money_micros)),
            ..most
        }
    }

    fn least_left(&self, taken: impl Fn(&Allowance) -> u64) -> Usage {
        usage_from(|resource| {
            let allowances = self.accounts.iter().flat_map(Account::allowances);
            allowances
                .filter(|allowance| allowance.resource == resource)
                .map(|allowance| allowance.limit.saturating_sub(taken(&allowance)))
                .min()
                .unwrap_or(u64::MAX)
        })
    }

    /// Whether someone has set a limit on money, as opposed to there being only a run's default.
    pub fn has_set_money_limit(&self, asked: Option<Limits>) -> bool {
        Resource::Money.limit_in(asked).is_some() || self.accounts.iter().any(has_set_money_limit)
    }

    pub fn reserve(&mut self, usage: Usage) {
        for account in &mut self.accounts {
            account.reserve(usage);
        }
    }

    /// Gives a reservation back, and charges `used`, even if that is more.
    pub fn settle(&mut self, reserved: Usage, used: Usage) {
        for account in &mut self.accounts {
            account.settle(reserved, used);
        }
    }

    /// Replaces the charge `before`, which was made at `charged_at`, with `after`.
    pub fn correct(&mut self, before: Usage, after: Usage, charged_at: Time) {
        for account in &mut self.accounts {
            account.correct(before, after, charged_at);
        }
    }

    /// Cuts `reported` down to the most that a step can be charged: what it has `reserved`, and
    /// what every budget has left.
    pub fn cap_report(&self, reserved: Usage, reported: Usage) -> CappedUsage {
        let mut charged = reported;
        let mut halt = None;
        for account in &self.accounts {
            for allowance in account.allowances() {
                let resource = allowance.resource;
                let most = resource
                    .amount_in(reserved)
                    .saturating_add(allowance.left());
                if resource.amount_in(charged) <= most {
                    continue;
                }
                charged = usage_from(|other| {
                    if other == resource {
                        most
                    } else {
                        other.amount_in(charged)
                    }
                });
                let message = format!(
                    "a step reported more {} than the {}'s budget had left",
                    resource.name(),
                    account.level()
                );
                halt = Some(account.stop(Reason::BudgetExhausted, resource.stop_reason(), message));
            }
        }
        CappedUsage { charged, halt }
    }

    /// Limits the time of all the runs that draw on `payer`, unless that has a limit already.
    pub fn limit_time_of(&mut self, payer: &Payer, limit: Duration) {
        if let Some(account) = self.account_of(payer) {
            let lifetime = account.budget.lifetime.get_or_insert_default();
            lifetime
                .time_millis
                .get_or_insert(amounts::time(limit).time_millis);
        }
    }

    /// The most steps with an outside effect that any of these runs has running or unknown.
    pub fn open_effects(&self) -> u32 {
        self.accounts
            .iter()
            .map(|account| account.open_effects)
            .max()
            .unwrap_or(0)
    }

    /// Counts a step with an outside effect that has begun.
    pub fn open_effect(&mut self) {
        for account in &mut self.accounts {
            if account.level() == Level::Run {
                account.open_effects += 1;
            }
        }
    }

    /// Stops counting a step with an outside effect, whose outcome is known.
    pub fn close_effect(&mut self) {
        for account in &mut self.accounts {
            account.open_effects = account.open_effects.saturating_sub(1);
        }
    }

    /// Gives a run that is starting its limits, and reserves its time. Returns that time, which is
    /// as much of `timeout` as the budgets have left.
    pub fn admit(
        &mut self,
        run: &Payer,
        asked: Option<Limits>,
        timeout: Duration,
    ) -> Result<Duration, Ruling> {
        let mut limits = asked;
        for account in &self.accounts {
            limits = lower(limits, account.budget.per_run);
        }
        if let Some(account) = self.account_of(run) {
            account.budget.lifetime = with_run_defaults(limits);
        }

        let mut granted = timeout;
        if let Some(limit) = Resource::Time.limit_in(limits) {
            granted = granted.min(Duration::from_millis(limit));
        }
        for allowance in self.accounts.iter().flat_map(Account::allowances) {
            if allowance.resource == Resource::Time {
                granted = granted.min(Duration::from_millis(allowance.left()));
            }
        }
        let granted = granted.max(Duration::from_millis(1));

        if let Some(refusal) = self.refusal(amounts::time(granted), run) {
            return Err(refusal);
        }
        self.reserve(amounts::time(granted));
        Ok(granted)
    }

    /// How much of the fullest limit is spent or reserved.
    pub fn percent_used(&self) -> u32 {
        self.accounts
            .iter()
            .map(Account::percent_used)
            .max()
            .unwrap_or(0)
    }

    /// The payers whose budgets are nearly used up.
    pub fn warnings(&self) -> Vec<Payer> {
        self.accounts
            .iter()
            .filter(|account| account.needs_warning())
            .map(Account::payer)
            .collect()
    }
}

/// The limits of a run's own account. It has none on time, because that limit is its deadline.
fn with_run_defaults(limits: Option<Limits>) -> Option<Limits> {
    limits_from(|resource| {
        let default = resource.limit_in(Some(RUN_DEFAULTS))?;
        Some(resource.limit_in(limits).unwrap_or(default))
    })
}

fn has_set_money_limit(account: &Account) -> bool {
    let lifetime = Resource::Money.limit_in(account.budget.lifetime);
    let is_default = account.level() == Level::Run && lifetime == RUN_DEFAULTS.money_micros;
    (lifetime.is_some() && !is_default)
        || Resource::Money.limit_in(account.budget.monthly).is_some()
        || Resource::Money.limit_in(account.budget.per_run).is_some()
}

fn exhausted(account: &Account, allowance: &Allowance, needed: u64, run: &Payer) -> Ruling {
    let resource = allowance.resource;
    let owner = if account.level() == Level::Run && !account.belongs_to(run) {
        format!("parent run {}", account.payer().id)
    } else {
        account.level().to_string()
    };
    let message = format!(
        "the {owner}'s budget for {} is {}, with {} spent and {} reserved, and this needs {}",
        resource.name(),
        resource.show(allowance.limit),
        resource.show(allowance.spent),
        resource.show(allowance.reserved),
        resource.show(needed),
    );
    account.stop(Reason::BudgetExhausted, resource.stop_reason(), message)
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    fn money(money_micros: u64) -> Usage {
        Usage {
            money_micros,
            ..Usage::default()
        }
    }

    fn money_limit(limit: u64) -> Option<Limits> {
        Some(Limits {
            money_micros: Some(limit),
            ..Limits::default()
        })
    }

    fn ledger_with(lifetime: Option<Limits>, monthly: Option<Limits>) -> Ledger {
        let mut account = Account::default();
        account.budget.lifetime = lifetime;
        account.budget.monthly = monthly;
        Ledger::new(vec![account])
    }

    fn set_clock(ledger: &mut Ledger, time: &str) {
        let since_epoch = humantime::parse_rfc3339(time)
            .unwrap()
            .duration_since(UNIX_EPOCH)
            .unwrap();
        ledger.accounts[0].roll_month(Time(0) + since_epoch);
    }

    fn refusal(ledger: &Ledger, wanted: Usage) -> Option<Ruling> {
        ledger.refusal(wanted, &Payer::default())
    }

    #[test]
    fn a_clock_that_was_years_ahead_does_not_stop_the_months() {
        let mut ledger = ledger_with(None, money_limit(1));
        set_clock(&mut ledger, "2037-01-01T00:00:00Z");
        set_clock(&mut ledger, "2027-01-15T00:00:00Z");
        ledger.settle(money(0), money(1));
        assert!(refusal(&ledger, money(1)).is_some());
        set_clock(&mut ledger, "2027-02-01T00:00:00Z");
        assert_eq!(refusal(&ledger, money(1)), None);
    }

    #[test]
    fn a_monthly_limit_starts_afresh_at_midnight_utc_and_a_lifetime_one_does_not() {
        let mut ledger = ledger_with(money_limit(150), money_limit(100));
        set_clock(&mut ledger, "2027-01-01T00:00:00Z");
        ledger.settle(money(0), money(100));
        for time in ["2027-01-31T23:59:59Z", "2026-12-15T00:00:00Z"] {
            set_clock(&mut ledger, time);
            assert!(refusal(&ledger, money(1)).is_some());
        }
        set_clock(&mut ledger, "2027-02-01T00:00:00Z");
        assert!(refusal(&ledger, money(50)).is_none());
        assert!(refusal(&ledger, money(51)).is_some());
    }

    #[test]
    fn only_a_reservation_that_can_come_back_is_worth_waiting_for() {
        let one_of_each = usage_from(|_| 1);
        for (resource, comes_back) in Resource::ALL
            .into_iter()
            .zip([false, true, false, true, true])
        {
            let limit = limits_from(|other| (other == resource).then_some(1));
            let mut ledger = ledger_with(limit, None);
            ledger.reserve(one_of_each);
            assert_eq!(refusal(&ledger, one_of_each).unwrap().retryable, comes_back);
        }
    }

    #[test]
    fn a_reservation_shrinks_to_what_the_narrowest_budget_has_not_spent() {
        let mut ledger = ledger_with(money_limit(1_000), money_limit(100));
        ledger.settle(money(0), money(60));
        ledger.reserve(money(30));
        assert_eq!(ledger.shrink_to_fit(money(20), money(5)), money(20));
        assert_eq!(ledger.shrink_to_fit(money(90), money(5)), money(40));
        assert_eq!(ledger.shrink_to_fit(money(90), money(41)), money(41));
        assert_eq!(ledger.shrink_to_fit(money(90), Usage::default()), money(10));
    }

    #[test]
    fn no_amount_is_large_enough_to_wrap_around() {
        let mut ledger = ledger_with(money_limit(u64::MAX), None);
        ledger.reserve(money(u64::MAX));
        assert!(refusal(&ledger, money(1)).unwrap().retryable);
        ledger.settle(money(u64::MAX), money(u64::MAX));
        assert!(!refusal(&ledger, money(u64::MAX)).unwrap().retryable);
    }

    #[test]
    fn a_report_is_charged_no_more_than_its_reservation_and_what_is_left() {
        let mut ledger = ledger_with(money_limit(100), None);
        ledger.reserve(money(30));
        assert_eq!(ledger.cap_report(money(30), money(100)).halt, None);
        let capped = ledger.cap_report(money(30), money(101));
        assert_eq!(capped.charged, money(100));
        assert_eq!(capped.halt.unwrap().stop_reason(), StopReason::CostExceeded);
    }
}
