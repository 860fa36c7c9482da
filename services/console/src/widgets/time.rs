//! Times. Each is rendered in UTC, and `console.js` rewrites it for the reader.

use std::time::{Duration, UNIX_EPOCH};

use maud::{Markup, html};
use paddock_api::Time;
use prost_types::Timestamp;

/// Renders a time that the script shows as how long ago it was.
pub fn ago(time: Option<Timestamp>) -> Markup {
    time_element(time, "ago")
}

/// Renders a time that the script shows in the reader's time zone.
pub fn local_time(time: Option<Timestamp>) -> Markup {
    time_element(time, "clock")
}

/// Renders the time that is left by the server's clock, which the script counts down.
pub fn countdown(deadline: Timestamp) -> Markup {
    let seconds = Time::from(deadline).since(Time::now()).as_secs();
    let left = humantime::format_duration(Duration::from_secs(seconds));
    html! {
        time datetime=(rfc3339(deadline)) data-left=(seconds) { (left) " left" }
    }
}

fn time_element(time: Option<Timestamp>, show_as: &str) -> Markup {
    let Some(time) = time.map(rfc3339) else {
        return html! {};
    };
    let to_the_second = time[.."YYYY-MM-DDThh:mm:ss".len()].replace('T', " ");
    html! {
        time datetime=(time) title=(time) data-show=(show_as) { (to_the_second) "Z" }
    }
}

fn rfc3339(time: Timestamp) -> String {
    let since_epoch = Time::from(time).since(Time(0));
    humantime::format_rfc3339_millis(UNIX_EPOCH + since_epoch).to_string()
}
