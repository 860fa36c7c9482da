//! `paddock price`.

use anyhow::{Context, Result};
use paddock_api::{all, money, policy::*};
use paddock_gateway::Prices;

use crate::{print::line, session::Session};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List what a million tokens of each model cost
    List,
    /// Declare what a million of a model's tokens cost. It applies to runs that start from now on
    Set {
        model: String,
        #[arg(long, value_name = "AMOUNT", value_parser = money::parse)]
        input: u64,
        #[arg(long, value_name = "AMOUNT", value_parser = money::parse)]
        output: u64,
        /// For tokens read from a cache [default: the same as input]
        #[arg(long, value_name = "AMOUNT", value_parser = money::parse)]
        cache_read: Option<u64>,
        /// For tokens written to a cache [default: the same as input]
        #[arg(long, value_name = "AMOUNT", value_parser = money::parse)]
        cache_write: Option<u64>,
    },
    /// Remove a declared price. A built-in one of that name applies again
    Remove { model: String },
}

fn row(price: &Price) -> String {
    let amounts = |Rates {
                       input,
                       output,
                       cache_read,
                       cache_write,
                   }| {
        [input, output, cache_read, cache_write]
            .map(|amount| format!("{:>12}", money::show(amount)))
            .concat()
    };
    let source = if price.id.is_empty() {
        "built in"
    } else {
        "declared"
    };
    let long = price.long_rates.map(|rates| {
        format!(
            "\n{:36}{}",
            format!("  above {}", price.long_above),
            amounts(rates)
        )
    });
    format!(
        "{:36}{}  {source}{}",
        price.name,
        amounts(price.rates.unwrap_or_default()),
        long.unwrap_or_default()
    )
}

impl Command {
    pub async fn execute(self, Session { api, print, .. }: &Session) -> Result<()> {
        let declared = all!(
            api.config(),
            list_prices,
            ListPricesRequest::default(),
            prices
        );
        let mut change = ApplyConfigRequest::default();
        match self {
            Self::List => {
                let prices: Vec<_> = Prices::new(&declared).0.into_values().collect();
                if print.json {
                    return print.each(&prices);
                }
                line(format_args!(
                    "{:36}{:>12}{:>12}{:>12}{:>12}",
                    "MODEL", "INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE"
                ))?;
                return prices.iter().map(row).try_for_each(line);
            }
            Self::Set {
                model,
                input,
                output,
                cache_read,
                cache_write,
            } => {
                let cache_read = cache_read.unwrap_or(input);
                let cache_write = cache_write.unwrap_or(input);
                let rates = Some(Rates {
                    input,
                    output,
                    cache_read,
                    cache_write,
                });
                change.prices.push(Price {
                    name: model,
                    rates,
                    ..Price::default()
                });
            }
            Self::Remove { model } => {
                let price = declared.into_iter().find(|price| price.name == model);
                change.remove_ids.push(
                    price
                        .with_context(|| format!("no price is declared for `{model}`"))?
                        .id,
                );
            }
        }
        let applied = api.config().apply_config(change).await?.into_inner();
        if print.json {
            print.details(Some(applied))
        } else {
            Ok(())
        }
    }
}
