//! `paddock price`: shows and sets the prices of models.

use std::num::NonZeroU64;

use anyhow::{Result, bail};
use paddock_api::{
    all, money,
    policy::{ApplyConfigRequest, ListPricesRequest, Price, Rates},
};
use paddock_gateway::Prices;

use crate::{print::line, session::Session};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the price of each model, per million tokens
    List {
        /// List only the models whose names contain this
        part: Option<String>,
    },
    /// Set a model's price, per million tokens. It applies to runs that start from now on
    Set(SetArgs),
    /// Remove a price that you set. If the model has a built-in price, that applies again
    Remove {
        /// The model's name
        model: String,
    },
}

#[derive(clap::Args)]
pub struct SetArgs {
    /// The model's name
    model: String,
    /// The model costs nothing, as a local one does
    #[arg(long, conflicts_with_all = ["input", "output", "cache_read", "cache_write"])]
    free: bool,
    /// The price of input tokens
    #[arg(long, value_name = "AMOUNT", value_parser = money::parse)]
    #[arg(required_unless_present = "free")]
    input: Option<u64>,
    /// The price of output tokens
    #[arg(long, value_name = "AMOUNT", value_parser = money::parse)]
    #[arg(required_unless_present = "free")]
    output: Option<u64>,
    /// The price of tokens that are read from a cache [default: the same as --input]
    #[arg(long, value_name = "AMOUNT", value_parser = money::parse)]
    cache_read: Option<u64>,
    /// The price of tokens that are written to a cache [default: the same as --input]
    #[arg(long, value_name = "AMOUNT", value_parser = money::parse)]
    cache_write: Option<u64>,
    /// The most input tokens that the model reads, which bounds what a document can cost [default:
    /// the built-in figure, or 2000000]
    #[arg(long, value_name = "TOKENS")]
    context_window: Option<NonZeroU64>,
}

impl Command {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let request = ListPricesRequest::default();
        let declared = all!(session.api.config(), list_prices, request, prices);
        match self {
            Self::List { part } => list(&declared, &part.unwrap_or_default(), session),
            Self::Set(args) => set(args, session).await,
            Self::Remove { model } => remove(&model, &declared, session).await,
        }
    }
}

/// Prints the built-in prices together with the `declared` ones, which take precedence.
fn list(declared: &[Price], part: &str, session: &Session) -> Result<()> {
    let part = part.to_lowercase();
    let mut prices = Prices::new(declared).all();
    prices.retain(|price| price.name.to_lowercase().contains(&part));
    if session.print.json {
        return session.print.each(&prices);
    }
    let headings = ["INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE"];
    line(row("MODEL", headings.map(String::from)))?;
    for price in &prices {
        let source = if price.id.is_empty() {
            "built in"
        } else {
            "declared"
        };
        let usual = row(&price.name, amounts(price.rates.unwrap_or_default()));
        line(format_args!("{usual}  {source}"))?;
        if let Some(long_rates) = price.long_rates {
            let label = format!("  above {}", price.long_above);
            line(row(&label, amounts(long_rates)))?;
        }
    }
    Ok(())
}

fn amounts(rates: Rates) -> [String; 4] {
    [
        money::show(rates.input),
        money::show(rates.output),
        money::show(rates.cache_read),
        money::show(rates.cache_write),
    ]
}

fn row(label: &str, cells: [String; 4]) -> String {
    let mut row = format!("{label:56}");
    for cell in cells {
        row += &format!("{cell:>12}");
    }
    row
}

async fn set(args: SetArgs, session: &Session) -> Result<()> {
    let input = args.input.unwrap_or_default();
    let rates = Rates {
        input,
        output: args.output.unwrap_or_default(),
        cache_read: args.cache_read.unwrap_or(input),
        cache_write: args.cache_write.unwrap_or(input),
    };
    let price = Price {
        name: args.model,
        rates: Some(rates),
        context_window: args.context_window.map_or(0, Into::into),
        ..Price::default()
    };
    let request = ApplyConfigRequest {
        prices: vec![price],
        ..Default::default()
    };
    apply(request, session).await
}

async fn remove(model: &str, declared: &[Price], session: &Session) -> Result<()> {
    let Some(price) = declared.iter().find(|price| price.name == model) else {
        bail!("no price is declared for `{model}`");
    };
    let request = ApplyConfigRequest {
        remove_ids: vec![price.id.clone()],
        ..Default::default()
    };
    apply(request, session).await
}

async fn apply(request: ApplyConfigRequest, Session { api, print, .. }: &Session) -> Result<()> {
    let response = api.config().apply_config(request).await?;
    if print.json {
        print.details(Some(response.into_inner()))?;
    }
    Ok(())
}
