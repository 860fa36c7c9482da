//! The sentence about a run's dependency diffs.

use paddock_api::runs::DependencyResult;

/// Says what the diffs showed. The reason why one is missing can hold an outsider's text.
pub fn summary(result: &DependencyResult) -> String {
    if !result.failure.is_empty() {
        return format!("could not be compared: {}", result.failure);
    }
    let findings = [
        (result.new_packages, "new"),
        (
            result.install_scripts,
            "with new or changed install scripts",
        ),
        (result.changed_sources, "with a changed source"),
        (result.not_compared, "not compared"),
    ];
    let mut text = format!("{} changed", result.changed);
    for (count, what) in findings {
        if count > 0 {
            text += &format!(", {count} {what}");
        }
    }
    match result.not_compared {
        0 => {}
        1 => text += &format!(" ({})", result.first_not_compared),
        _ => text += &format!(" (the first is {})", result.first_not_compared),
    }
    let seconds = result.millis as f64 / 1_000.0;
    format!("{text}, in {seconds:.1} s")
}
