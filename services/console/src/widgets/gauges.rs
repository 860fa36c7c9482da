//! Amounts that were spent, as figures and as bars.

use maud::{Markup, html};
use paddock_display::amounts::Gauge;

use super::{tags::Tone, text::capitalize};

/// The least width of a bar for an amount above zero, so that it can be seen.
const MIN_WIDTH_PERCENT: f64 = 0.7;

/// Renders an amount's name and figures, and a bar if it has a limit.
pub fn gauge(gauge: &Gauge) -> Markup {
    html! {
        div.gauge {
            span { (capitalize(gauge.name)) }
            span.quiet { (figures(gauge)) }
            @if let Some(limit) = gauge.limit {
                (bar(tone_of(gauge.spent, limit), gauge.spent, limit))
            }
        }
    }
}

/// Renders a bar. Screen readers skip it, so its figures must stand beside it as text.
pub fn bar(tone: Tone, part: u64, whole: u64) -> Markup {
    let percent = part as f64 * 100.0 / whole.max(1) as f64;
    let min_width = if part > 0 { MIN_WIDTH_PERCENT } else { 0.0 };
    let width = format!("{:.1}%", percent.clamp(min_width, 100.0));
    html! {
        svg.bar.(tone) aria-hidden="true" {
            rect width=(width) height="100%" rx="3" {}
        }
    }
}

/// Formats an amount and its limit, with commas between the thousands of whole numbers.
pub fn figures(gauge: &Gauge) -> String {
    let text = gauge.to_string();
    let words: Vec<_> = text.split(' ').map(group_thousands).collect();
    words.join(" ")
}

fn tone_of(spent: u64, limit: u64) -> Tone {
    let percent = u128::from(spent) * 100 / u128::from(limit.max(1));
    match percent {
        100.. => Tone::Bad,
        80.. => Tone::Warn,
        _ => Tone::Busy,
    }
}

fn group_thousands(word: &str) -> String {
    if word.parse::<u64>().is_err() {
        return word.into();
    }
    let groups = word.as_bytes().rchunks(3).rev();
    let groups: Vec<_> = groups.map(String::from_utf8_lossy).collect();
    groups.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_numbers_are_grouped() {
        assert_eq!(group_thousands("1234567"), "1,234,567");
        assert_eq!(group_thousands("999"), "999");
        assert_eq!(group_thousands("1234.50"), "1234.50");
    }
}
