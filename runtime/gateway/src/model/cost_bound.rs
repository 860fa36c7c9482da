//! The most that one model call can cost, and how much output a smaller amount pays for. No I/O.

use paddock_api::runs::Usage;

use super::{
    prices::{Caching, Quote},
    request::{InputBound, OutputLimit},
    usage::Tokens,
};

/// Below this many uncounted tokens, a count would save too little to be worth a request.
const WORTH_COUNTING: u64 = 8_192;

/// Everything that limits a call's cost.
pub struct CostBound {
    /// The model's name, as the agent spelt it.
    pub model: String,
    pub quote: Quote,
    pub input: InputBound,
    pub output: OutputLimit,
    /// The most times that the provider runs the model.
    pub passes: u64,
    pub caching: Caching,
}

impl CostBound {
    /// The cost with all the output that the request allows.
    pub fn most(&self) -> Usage {
        self.with_output(self.output.tokens)
    }

    /// The cost with the shortest answer that is still of use.
    pub fn least(&self) -> Usage {
        self.with_output(self.output.least)
    }

    /// Whether the provider's own count is likely to be much lower than the bound on the input.
    pub fn is_worth_counting(&self) -> bool {
        self.input.uncounted > WORTH_COUNTING
    }

    /// Returns the highest limit on output that `reserved` pays for, unless that is too short.
    pub fn affordable_output(&self, reserved: Usage) -> Option<u64> {
        let is_affordable = |tokens: u64| covers(reserved, self.with_output(tokens));
        if is_affordable(self.output.tokens) {
            return Some(self.output.tokens);
        }
        let mut affordable = Some(self.output.least).filter(|least| is_affordable(*least))?;
        let mut too_high = self.output.tokens;
        while too_high - affordable > 1 {
            let middle = affordable.midpoint(too_high);
            if is_affordable(middle) {
                affordable = middle;
            } else {
                too_high = middle;
            }
        }
        Some(affordable)
    }

    /// The most that a call can have used whose answer broke off.
    ///
    /// `input` is the provider's count, if it gave one. The model may have thought unseen, or gone
    /// on after the break, so nothing but its limit bounds the output.
    pub fn after_break(&self, input: Option<Tokens>) -> Usage {
        match input {
            Some(input) if self.passes == 1 => {
                let output = self.output.total(self.output.tokens).max(input.output);
                let tokens = Tokens { output, ..input };
                self.quote.cost(tokens, tokens.all_input())
            }
            _ => self.most(),
        }
    }

    fn with_output(&self, tokens: u64) -> Usage {
        let output_of_pass = self.output.total(tokens);
        // Each pass reads what the earlier ones wrote, and the tools that they found.
        let growth = output_of_pass.saturating_add(self.input.tool_tokens);
        let mut input = 0u64;
        for earlier_passes in 0..self.passes {
            let added = growth.saturating_mul(earlier_passes);
            let of_pass = self.input.tokens.saturating_add(added);
            input = input.saturating_add(of_pass.min(self.quote.context_window));
        }
        let output = output_of_pass.saturating_mul(self.passes);
        self.quote.max_cost(input, output, self.caching)
    }
}

pub fn covers(amount: Usage, cost: Usage) -> bool {
    cost.tokens <= amount.tokens && cost.money_micros <= amount.money_micros
}
