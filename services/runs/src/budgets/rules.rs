//! The arithmetic of budgets. No I/O, and only integers.

use std::time::{Duration, UNIX_EPOCH};

use paddock_api::{
    Time,
    runs::{self as pb, Budget, Decision, Level, Limits, Payer, Ruling, StopReason, Usage},
};
use paddock_trust::Reason;

const WARN_AT: u32 = 80;

/// What a run may use when neither it nor any budget says.
const RUN_DEFAULTS: Limits = Limits {
    steps: Some(10_000),
    tokens: Some(100_000_000),
    tool_cost: Some(1_000_000),
    money_micros: Some(100_000_000),
    time_millis: None,
};

/// Each thing that is counted, in the order of [`amounts`], with the reason for running out of it.
const COUNTED: [(&str, StopReason); 5] = [
    ("steps", StopReason::StepLimit),
    ("tokens", StopReason::TokenExhausted),
    ("tool cost", StopReason::ToolBudgetExceeded),
    ("money", StopReason::CostExceeded),
    ("time", StopReason::DeadlineExceeded),
];

fn amounts(usage: Option<Usage>) -> [u64; 5] {
    let Usage {
        steps,
        tokens,
        tool_cost,
        money_micros,
        time_millis,
    } = usage.unwrap_or_default();
    [steps, tokens, tool_cost, money_micros, time_millis]
}

fn caps(limits: Option<Limits>) -> [Option<u64>; 5] {
    let Limits {
        steps,
        tokens,
        tool_cost,
        money_micros,
        time_millis,
    } = limits.unwrap_or_default();
    [steps, tokens, tool_cost, money_micros, time_millis]
}

fn limits(each: impl FnMut(usize) -> Option<u64>) -> Option<Limits> {
    let [steps, tokens, tool_cost, money_micros, time_millis] = std::array::from_fn(each);
    Some(Limits {
        steps,
        tokens,
        tool_cost,
        money_micros,
        time_millis,
    })
    .filter(|limits| *limits != Limits::default())
}

fn merge(a: Option<Usage>, b: Usage, merge: fn(u64, u64) -> u64) -> Usage {
    let a = amounts(a);
    let b = amounts(Some(b));
    let [steps, tokens, tool_cost, money_micros, time_millis] =
        std::array::from_fn(|i| merge(a[i], b[i]));
    Usage {
        steps,
        tokens,
        tool_cost,
        money_micros,
        time_millis,
    }
}

pub fn payer(level: Level, id: impl ToString) -> Payer {
    Payer {
        level: level.into(),
        id: id.to_string(),
    }
}

pub fn sum(a: Usage, b: Usage) -> Usage {
    merge(Some(a), b, u64::saturating_add)
}

pub fn lower(a: Option<Limits>, b: Option<Limits>) -> Option<Limits> {
    limits(|i| caps(a)[i].into_iter().chain(caps(b)[i]).min())
}

pub fn time(duration: Duration) -> Usage {
    Usage {
        time_millis: duration.as_millis().try_into().unwrap_or(u64::MAX),
        ..Usage::default()
    }
}

pub fn within(duration: Duration) -> Limits {
    Limits {
        time_millis: Some(time(duration).time_millis),
        ..Limits::default()
    }
}

/// As `2027-01`.
fn month_at(time: Time) -> String {
    humantime::format_rfc3339(UNIX_EPOCH + time.since(Time(0)))
        .to_string()
        .chars()
        .take(7)
        .collect()
}

/// One payer's budget and usage.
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
    /// As `2027-01`.
    #[prost(string, tag = "5")]
    month: String,
    #[prost(bool, tag = "6")]
    pub paused: bool,
    /// What [`Account::is_nearly_spent`] said when it was last stored.
    #[prost(bool, tag = "7")]
    pub warned: bool,
    /// For a run, its steps with an outside effect that are running or whose outcome is unknown, with those of its children.
    #[prost(uint32, tag = "8")]
    open_effects: u32,
}

/// How one limit stands.
struct Gauge {
    counted: usize,
    limit: u64,
    spent: u64,
    reserved: u64,
}

impl Account {
    /// Starts a new month if one has begun. A clock that steps back does not, and one that was far ahead is not waited for.
    pub fn roll(&mut self, now: Time) {
        let month = month_at(now);
        if month > self.month {
            self.month = month;
            self.spent_this_month = None;
        } else if month < self.month && month_at(now + Duration::from_secs(86_400)) < self.month {
            self.month = month;
        }
    }

    pub fn payer(&self) -> Payer {
        self.budget.payer.clone().unwrap_or_default()
    }

    fn gauges(&self) -> impl Iterator<Item = Gauge> {
        let mut reserved = self.reserved.unwrap_or_default();
        // Each run reserves its whole timeout, so counting that would let only a few of a tree's runs go at once.
        if self
            .budget
            .payer
            .as_ref()
            .is_some_and(|payer| payer.level() == Level::Run)
        {
            reserved.time_millis = 0;
        }
        let reserved = amounts(Some(reserved));
        [
            (self.budget.lifetime, self.spent),
            (self.budget.monthly, self.spent_this_month),
        ]
        .into_iter()
        .flat_map(move |(limits, spent)| {
            let gauge = move |(counted, limit): (usize, Option<u64>)| {
                Some(Gauge {
                    counted,
                    limit: limit?,
                    spent: amounts(spent)[counted],
                    reserved: reserved[counted],
                })
            };
            caps(limits).into_iter().enumerate().filter_map(gauge)
        })
    }

    fn percent(&self) -> u32 {
        let percent = |gauge: Gauge| {
            (u128::from(gauge.spent) + u128::from(gauge.reserved)) * 100
                / u128::from(gauge.limit.max(1))
        };
        self.gauges()
            .map(percent)
            .max()
            .unwrap_or(0)
            .try_into()
            .unwrap_or(u32::MAX)
    }

    /// Reservations come and go, so they do not count here.
    pub fn is_nearly_spent(&self) -> bool {
        self.gauges().any(|gauge| {
            gauge.spent > 0
                && u128::from(gauge.spent) * 100 >= u128::from(gauge.limit) * u128::from(WARN_AT)
        })
    }

    /// Says whether there was a limit to add to.
    pub fn raise(&mut self, by: Usage) -> bool {
        let before = self.budget.clone();
        let by = amounts(Some(by));
        let raised = |old| limits(|i| Some(caps(old)[i]?.saturating_add(by[i])));
        self.budget.lifetime = raised(before.lifetime);
        self.budget.monthly = raised(before.monthly);
        self.budget != before
    }

    pub fn message(&self) -> pb::Account {
        pb::Account {
            budget: Some(self.budget.clone()),
            spent: Some(self.spent.unwrap_or_default()),
            spent_this_month: Some(self.spent_this_month.unwrap_or_default()),
            reserved: Some(self.reserved.unwrap_or_default()),
            percent: self.percent(),
            warning: self.percent() >= WARN_AT,
            paused: self.paused,
        }
    }

    fn stop(&self, reason: Reason, stop: StopReason, message: String, retryable: bool) -> Ruling {
        let decision = Decision::Stop.into();
        let reason = reason.to_string();
        let payer = Some(self.payer());
        Ruling {
            decision,
            reason,
            stop_reason: stop.into(),
            payer,
            message,
            retryable,
            rule: String::new(),
        }
    }
}

/// Every account that one run draws on.
pub struct Ledger(pub Vec<Account>);

impl Ledger {
    /// From the run outwards, so that the narrowest budget is the one that a refusal names.
    pub fn new(mut accounts: Vec<Account>) -> Self {
        accounts.sort_by_key(|account| account.budget.payer.as_ref().map(|payer| payer.level));
        Self(accounts)
    }

    /// Why `wanted` does not fit. If only other reservations are in its way, it may fit once they are settled.
    pub fn refusal(&self, wanted: Usage, run: &Payer) -> Option<Ruling> {
        if let Some(account) = self.0.iter().find(|account| account.paused) {
            return Some(account.stop(
                Reason::Paused,
                StopReason::Paused,
                format!("the {} is paused", account.payer().level()),
                false,
            ));
        }
        let asked = amounts(Some(wanted));
        let wanted = asked.map(u128::from);
        let short = self.0.iter().flat_map(|account| account.gauges().map(move |gauge| (account, gauge))).filter_map(|(account, gauge)| {
            let Gauge { counted, limit, spent, reserved } = gauge;
            let at_least = u128::from(spent) + wanted[counted];
let room = u128::from(limit);
            // A step and its tool's cost are charged whatever happens, so their reservations never come back.
            let is_kept = matches!(COUNTED[counted].1, StopReason::StepLimit | StopReason::ToolBudgetExceeded);
            let is_firm = at_least + if is_kept { u128::from(reserved) } else { 0 } > room;
            (is_firm || (wanted[counted] > 0 && at_least + u128::from(reserved) > room)).then(|| {
                let (name, stop) = COUNTED[counted];
let payer = account.payer();
                let is_parent = payer.level() == Level::Run && payer != *run;
                let level = if is_parent { format!("parent run {}", payer.id) } else { payer.level().to_string() };
                let [limit, spent, reserved, needed] = [limit, spent, reserved, asked[counted]].map(|amount| match stop {
                    StopReason::CostExceeded => paddock_api::money::show(amount),
                    StopReason::DeadlineExceeded => humantime::format_duration(Duration::from_millis(amount)).to_string(),
                    _ => amount.to_string(),
                });
                let message = format!("the {level}'s budget for {name} is {limit}, with {spent} spent and {reserved} reserved, and this needs {needed}");
                account.stop(Reason::BudgetExhausted, stop, message, !is_firm)
            })
        });
        short.min_by_key(|ruling| ruling.retryable)
    }

    /// Whether someone has set a limit on money, as opposed to there being only a run's default.
    pub fn has_set_money_limit(&self, asked: Option<Limits>) -> bool {
        let money = |limits: Option<Limits>| limits?.money_micros;
        let is_set = |account: &Account| {
            let Budget {
                lifetime,
                monthly,
                per_run,
                ..
            } = account.budget;
            let is_default = account.payer().level() == Level::Run
                && money(lifetime) == RUN_DEFAULTS.money_micros;
            money(lifetime)
                .filter(|_| !is_default)
                .or(money(monthly))
                .or(money(per_run))
                .is_some()
        };
        money(asked).is_some() || self.0.iter().any(is_set)
    }

    pub fn reserve(&mut self, usage: Usage) {
        self.0.iter_mut().for_each(|account| {
            account.reserved = Some(merge(account.reserved, usage, u64::saturating_add))
        });
    }

    /// The most that a step which holds `reserved` can be charged of `reported`: its reservation, and what every budget has
    /// left. If that is less than it reported, the ruling that halts its run comes with it.
    pub fn cap_report(&self, reserved: Usage, reported: Usage) -> (Usage, Option<Ruling>) {
        let reserved = amounts(Some(reserved));
        let mut charged = amounts(Some(reported));
        let mut halt = None;
        for account in &self.0 {
            for gauge in account.gauges() {
                let room = gauge
                    .limit
                    .saturating_sub(gauge.spent)
                    .saturating_sub(gauge.reserved);
                let most = reserved[gauge.counted].saturating_add(room);
                if charged[gauge.counted] > most {
                    charged[gauge.counted] = most;
                    let (name, stop) = COUNTED[gauge.counted];
                    let level = account.payer().level();
                    let message =
                        format!("a step reported more {name} than the {level}'s budget had left");
                    halt = Some(account.stop(Reason::BudgetExhausted, stop, message, false));
                }
            }
        }
        let [steps, tokens, tool_cost, money_micros, time_millis] = charged;
        (
            Usage {
                steps,
                tokens,
                tool_cost,
                money_micros,
                time_millis,
            },
            halt,
        )
    }

    /// Replaces the charge `before`, which was made at `charged_at`, with `after`.
    pub fn correct(&mut self, before: Usage, after: Usage, charged_at: Time) {
        let replace = |spent| Some(sum(merge(spent, before, u64::saturating_sub), after));
        for account in &mut self.0 {
            account.spent = replace(account.spent);
            if account.month == month_at(charged_at) {
                account.spent_this_month = replace(account.spent_this_month);
            }
        }
    }

    /// Limits the time of all the runs that draw on `payer`, unless that has a limit already.
    pub fn limit_time_of(&mut self, payer: &Payer, limit: Duration) {
        for account in self
            .0
            .iter_mut()
            .filter(|account| account.payer() == *payer)
        {
            let lifetime = account.budget.lifetime.get_or_insert_default();
            lifetime.time_millis.get_or_insert(time(limit).time_millis);
        }
    }

    /// The most steps with an outside effect that any of these runs has running or unknown.
    pub fn open_effects(&self) -> u32 {
        self.0
            .iter()
            .map(|account| account.open_effects)
            .max()
            .unwrap_or(0)
    }

    /// A step with an outside effect has begun.
    pub fn open_effect(&mut self) {
        for account in self
            .0
            .iter_mut()
            .filter(|account| account.payer().level() == Level::Run)
        {
            account.open_effects += 1;
        }
    }

    /// The outcome of a step with an outside effect is known.
    pub fn close_effect(&mut self) {
        for account in &mut self.0 {
            account.open_effects = account.open_effects.saturating_sub(1);
        }
    }

    /// Gives a reservation back, and charges `used`, even if that is more.
    pub fn settle(&mut self, reserved: Usage, used: Usage) {
        for account in &mut self.0 {
            account.reserved = Some(merge(account.reserved, reserved, u64::saturating_sub));
            account.spent = Some(merge(account.spent, used, u64::saturating_add));
            account.spent_this_month =
                Some(merge(account.spent_this_month, used, u64::saturating_add));
        }
    }

    /// Gives a run that is starting its limits, and reserves its time: as much of `timeout` as there is room for.
    pub fn admit(
        &mut self,
        run: &Payer,
        asked: Option<Limits>,
        timeout: Duration,
    ) -> Result<Duration, Ruling> {
        let own = self
            .0
            .iter()
            .fold(asked, |own, account| lower(own, account.budget.per_run));
        // A run's own limit on time is its deadline, and no gauge.
        let timeout = own
            .and_then(|own| own.time_millis)
            .map_or(timeout, |limit| timeout.min(Duration::from_millis(limit)));
        let own =
            limits(|i| caps(Some(RUN_DEFAULTS))[i].map(|default| caps(own)[i].unwrap_or(default)));
        self.0
            .iter_mut()
            .filter(|account| account.payer() == *run)
            .for_each(|account| account.budget.lifetime = own);

        let room = self
            .0
            .iter()
            .flat_map(Account::gauges)
            .filter(|gauge| COUNTED[gauge.counted].1 == StopReason::DeadlineExceeded);
        let room = room.map(|gauge| {
            Duration::from_millis(
                gauge
                    .limit
                    .saturating_sub(gauge.spent)
                    .saturating_sub(gauge.reserved),
            )
        });
        let granted = room
            .fold(timeout, Duration::min)
            .max(Duration::from_millis(1));
        self.refusal(time(granted), run).map_or(Ok(()), Err)?;
        self.reserve(time(granted));
        Ok(granted)
    }

    pub fn percent(&self) -> u32 {
        self.0.iter().map(Account::percent).max().unwrap_or(0)
    }

    pub fn warnings(&self) -> Vec<Payer> {
        self.0
            .iter()
            .filter(|account| account.percent() >= WARN_AT)
            .map(Account::payer)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn money(money_micros: u64) -> Usage {
        Usage {
            money_micros,
            ..Usage::default()
        }
    }

    fn at(text: &str) -> Time {
        Time(0)
            + humantime::parse_rfc3339(text)
                .unwrap()
                .duration_since(UNIX_EPOCH)
                .unwrap()
    }

    #[test]
    fn a_clock_that_was_years_ahead_does_not_stop_the_months() {
        let mut account = Account::default();
        for time in ["2037-01-01T00:00:00Z", "2027-01-15T00:00:00Z"] {
            account.roll(at(time));
        }
        account.spent_this_month = Some(money(1));
        account.roll(at("2027-02-01T00:00:00Z"));
        assert_eq!(account.spent_this_month, None);
    }

    #[test]
    fn a_monthly_limit_starts_afresh_at_midnight_utc_and_a_lifetime_one_does_not() {
        let cap = |money| {
            Some(Limits {
                money_micros: Some(money),
                ..Limits::default()
            })
        };
        let budget = Budget {
            monthly: cap(100),
            lifetime: cap(150),
            ..Budget::default()
        };
        let mut ledger = Ledger(vec![Account {
            budget,
            ..Account::default()
        }]);
        ledger.0[0].roll(at("2027-01-01T00:00:00Z"));
        ledger.settle(money(0), money(100));
        for time in ["2027-01-31T23:59:59Z", "2026-12-15T00:00:00Z"] {
            ledger.0[0].roll(at(time));
            assert!(ledger.refusal(money(1), &Payer::default()).is_some());
        }
        ledger.0[0].roll(at("2027-02-01T00:00:00Z"));
        assert_eq!(
            [50, 51].map(|wanted| ledger.refusal(money(wanted), &Payer::default()).is_some()),
            [false, true]
        );
    }

    #[test]
    fn only_a_reservation_that_can_come_back_is_worth_waiting_for() {
        for (counted, comes_back) in [false, true, false, true, true].into_iter().enumerate() {
            let budget = Budget {
                lifetime: limits(|i| (i == counted).then_some(1)),
                ..Budget::default()
            };
            let one = Usage {
                steps: 1,
                tokens: 1,
                tool_cost: 1,
                money_micros: 1,
                time_millis: 1,
            };
            let mut ledger = Ledger(vec![Account {
                budget,
                ..Account::default()
            }]);
            ledger.reserve(one);
            assert_eq!(
                ledger.refusal(one, &Payer::default()).unwrap().retryable,
                comes_back
            );
        }
    }

    #[test]
    fn no_amount_is_large_enough_to_wrap_around() {
        let budget = Budget {
            lifetime: Some(Limits {
                money_micros: Some(u64::MAX),
                ..Limits::default()
            }),
            ..Budget::default()
        };
        let mut ledger = Ledger(vec![Account {
            budget,
            ..Account::default()
        }]);
        ledger.reserve(money(u64::MAX));
        assert!(
            ledger
                .refusal(money(1), &Payer::default())
                .unwrap()
                .retryable
        );
        ledger.settle(money(u64::MAX), money(u64::MAX));
        assert!(
            !ledger
                .refusal(money(u64::MAX), &Payer::default())
                .unwrap()
                .retryable
        );
    }
}
