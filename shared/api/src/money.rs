//! Money is a whole number of millionths. It becomes a decimal only where people read or write it.

const PLACES: usize = 6;
const UNIT: u64 = 1_000_000;

#[derive(Debug, PartialEq, Eq)]
pub struct NotMoney;

impl std::fmt::Display for NotMoney {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(
            "expected an amount such as 12 or 0.25, with a point, no sign and at most 6 decimals",
        )
    }
}

impl std::error::Error for NotMoney {}

pub fn parse(text: &str) -> Result<u64, NotMoney> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = format!("{whole}{fraction:0<PLACES$}");
    let is_plain = !whole.is_empty()
        && fraction.len() <= PLACES
        && digits.bytes().all(|byte| byte.is_ascii_digit());
    digits.parse().ok().filter(|_| is_plain).ok_or(NotMoney)
}

/// With two decimals, or as many more as it has.
pub fn show(micros: u64) -> String {
    let fraction = format!("{:0PLACES$}", micros % UNIT);
    format!("{}.{:0<2}", micros / UNIT, fraction.trim_end_matches('0'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_exact_or_refused() {
        assert_eq!(
            ["12", "0.1", "0.000001", "19.99"].map(parse),
            [Ok(12_000_000), Ok(100_000), Ok(1), Ok(19_990_000)]
        );
        assert_eq!(
            [12_000_000, 100_000, 1].map(show),
            ["12.00", "0.10", "0.000001"]
        );
        for text in [
            "",
            ".",
            "1,50",
            "1,000",
            "-1",
            "+1",
            "1e3",
            "$5",
            "0.0000001",
            "1.2.3",
            "99999999999999999999",
        ] {
            assert_eq!(parse(text), Err(NotMoney), "{text}");
        }
    }
}
