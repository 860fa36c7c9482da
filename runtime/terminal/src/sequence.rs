//! Turns a program's output into the few things that it may ask of a terminal.
//!
//! This is the list of what is allowed. Anything else is dropped, including every OSC, DCS, APC, PM
//! and SOS string, every window operation, and every C1 control.

use crate::modes::{self, ModeSetting};

/// The characters of the DEC line-drawing set, from `` ` `` to `~`.
const LINE_DRAWING: &str = "◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·";
/// Backspace, tab, line feed, vertical tab, form feed and carriage return.
const CURSOR_CONTROLS: std::ops::RangeInclusive<u8> = 0x08..=0x0d;

/// One thing that a program asks of its terminal.
#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    /// Text and sequences that only draw, as written by this module.
    Draw(String),
    SetMode(ModeSetting),
    /// The rows that scroll. With 0, an edge is that of the screen.
    SetScrollRegion {
        top: u16,
        bottom: u16,
    },
    /// Put every mode back, and leave the content.
    Reset,
    Query(Query),
}

/// A question that Paddock answers in the terminal's place.
#[derive(Debug, PartialEq, Eq)]
pub enum Query {
    Status,
    CursorPosition,
    ExtendedCursorPosition,
    PrimaryAttributes,
    SecondaryAttributes,
    Version,
    Size,
    Mode(u16),
    Foreground,
    Background,
}

/// Parses one stream. The requests are the same however it is cut.
#[derive(Default)]
pub struct Decoder {
    parser: vte::Parser,
    collector: Collector,
}

impl Decoder {
    /// No count in the result is above `max_count`, so a few bytes cannot ask for much work.
    pub fn decode(&mut self, bytes: &[u8], max_count: u16) -> Vec<Request> {
        self.collector.max_count = max_count;
        self.parser.advance(&mut self.collector, bytes);
        std::mem::take(&mut self.collector.requests)
    }
}

#[derive(Default)]
struct Collector {
    requests: Vec<Request>,
    max_count: u16,
    /// The character set is translated here, so that the host's never changes.
    draws_lines: bool,
}

impl Collector {
    fn draw(&mut self, text: &str) {
        match self.requests.last_mut() {
            Some(Request::Draw(drawn)) => drawn.push_str(text),
            _ => self.requests.push(Request::Draw(text.into())),
        }
    }

    fn draw_character(&mut self, character: char) {
        self.draw(character.encode_utf8(&mut [0; 4]));
    }

    fn ask(&mut self, query: Query) {
        self.requests.push(Request::Query(query));
    }

    fn reset(&mut self) {
        self.draws_lines = false;
        self.requests.push(Request::Reset);
    }

    fn set_modes(&mut self, numbers: &[u16], action: char) {
        let is_on = action == 'h';
        for mode in numbers.iter().copied().filter_map(modes::allowed) {
            let setting = ModeSetting { mode, is_on };
            self.requests.push(Request::SetMode(setting));
        }
    }

    /// Handles a control sequence that has no private marker and no intermediate byte.
    fn standard_sequence(&mut self, action: char, numbers: &[u16]) {
        match (action, numbers) {
            // With more parameters, `T` would start highlight mouse tracking.
            ('@' | 'A'..='G' | 'L' | 'M' | 'P' | 'S' | 'T' | 'X' | 'Z', [count])
            | ('`' | 'b' | 'd', [count]) => {
                let count = (*count).min(self.max_count).max(1);
                self.draw(&format!("\x1b[{count}{action}"));
            }
            ('H' | 'f', [row]) => self.draw(&format!("\x1b[{}H", row.max(&1))),
            ('H' | 'f', [row, column]) => {
                self.draw(&format!("\x1b[{};{}H", row.max(&1), column.max(&1)));
            }
            // With 3, `J` would erase the person's scrollback.
            ('J' | 'K', [part @ 0..=2]) => self.draw(&format!("\x1b[{part}{action}")),
            // Insert mode.
            ('h' | 'l', [4]) => self.draw(&format!("\x1b[4{action}")),
            ('r', &[top]) => {
                let region = Request::SetScrollRegion { top, bottom: 0 };
                self.requests.push(region);
            }
            ('r', &[top, bottom]) => self.requests.push(Request::SetScrollRegion { top, bottom }),
            ('s', [0]) => self.draw("\x1b7"),
            ('u', [0]) => self.draw("\x1b8"),
            ('c', [0]) => self.ask(Query::PrimaryAttributes),
            ('n', [5]) => self.ask(Query::Status),
            ('n', [6]) => self.ask(Query::CursorPosition),
            ('t', [18]) => self.ask(Query::Size),
            _ => {}
        }
    }
}

impl vte::Perform for Collector {
    fn print(&mut self, character: char) {
        if character.is_control() {
            return;
        }
        let line = self.draws_lines.then(|| line_drawing(character)).flatten();
        self.draw_character(line.unwrap_or(character));
    }

    fn execute(&mut self, control: u8) {
        if CURSOR_CONTROLS.contains(&control) {
            self.draw_character(control.into());
        }
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], is_malformed: bool, action: u8) {
        match (intermediates, action) {
            _ if is_malformed => {}
            // Save and restore the cursor, move up, and the two modes of the keypad.
            (b"", b'7' | b'8' | b'M' | b'=' | b'>') => {
                self.draw(&format!("\x1b{}", char::from(action)));
            }
            (b"", b'D') => self.draw("\n"),
            (b"", b'E') => self.draw("\r\n"),
            (b"", b'c') => {
                self.reset();
                self.draw("\x1b[1H\x1b[2J");
            }
            (b"(", set) => self.draws_lines = set == b'0',
            _ => {}
        }
    }

    fn csi_dispatch(
        &mut self,
        parameters: &vte::Params,
        intermediates: &[u8],
        is_malformed: bool,
        action: char,
    ) {
        let firsts = parameters.iter().filter_map(|parameter| parameter.first());
        let numbers: Vec<u16> = firsts.copied().collect();
        match (intermediates, action, numbers.as_slice()) {
            _ if is_malformed => {}
            (b"", 'm', _) => self.draw(&graphic_rendition(parameters)),
            (b"", _, _) => self.standard_sequence(action, &numbers),
            (b"?", 'h' | 'l', _) => self.set_modes(&numbers, action),
            (b" ", 'q', [shape @ 0..=6]) => self.draw(&format!("\x1b[{shape} q")),
            (b"!", 'p', _) => self.reset(),
            (b"?", 'n', [6]) => self.ask(Query::ExtendedCursorPosition),
            (b">", 'c', [0]) => self.ask(Query::SecondaryAttributes),
            (b">", 'q', [0]) => self.ask(Query::Version),
            (b"?$", 'p', [mode]) => self.ask(Query::Mode(*mode)),
            _ => {}
        }
    }

    fn osc_dispatch(&mut self, parameters: &[&[u8]], _: bool) {
        match parameters {
            [b"10", b"?"] => self.ask(Query::Foreground),
            [b"11", b"?"] => self.ask(Query::Background),
            _ => {}
        }
    }
}

fn line_drawing(character: char) -> Option<char> {
    let index = (character as usize).checked_sub('`' as usize)?;
    LINE_DRAWING.chars().nth(index)
}

/// Writes out the sequence that sets colours and styles.
fn graphic_rendition(parameters: &vte::Params) -> String {
    let mut written = Vec::new();
    for parameter in parameters {
        let parts: Vec<_> = parameter.iter().map(u16::to_string).collect();
        written.push(parts.join(":"));
    }
    format!("\x1b[{}m", written.join(";"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn decode(text: &str) -> Vec<Request> {
        Decoder::default().decode(text.as_bytes(), 80)
    }

    fn draws(text: &str) -> [Request; 1] {
        [Request::Draw(text.into())]
    }

    #[test]
    fn text_colour_and_movement_are_passed_on() {
        let text = "é\r\n\x1b[1;38;2;1;2;3m\x1b[4:3m\x1b[2;3H\x1b[2K\x1b[5 q\x1b7\x1bM";
        assert_eq!(decode(text), draws(text));
        assert_eq!(decode("\x1b(0lqk\x1b(Bq"), draws("┌─┐q"));
        assert_eq!(decode("\x1b[A\x1b[65535b"), draws("\x1b[1A\x1b[80b"));
    }

    #[test]
    fn whatever_does_more_than_draw_is_dropped() {
        for (what, sequence) in [
            ("set the clipboard", "\x1b]52;c;aGk=\x07"),
            ("read the clipboard", "\x1b]52;c;?\x1b\\"),
            ("set the title", "\x1b]0;title\x07"),
            ("report the title", "\x1b[21t"),
            ("resize the window", "\x1b[8;1;1t"),
            ("a link", "\x1b]8;;file:///x\x1b\\"),
            ("change a colour", "\x1b]11;#000000\x07"),
            ("DECRQSS", "\x1bP$qm\x1b\\"),
            ("XTGETTCAP", "\x1bP+q544e\x1b\\"),
            ("graphics", "\x1b_Ga=q,t=f;Lw==\x1b\\"),
            ("answerback", "\x05"),
            ("identify", "\x1bZ"),
            ("C1 controls", "\u{9a}\u{9b}\u{9d}\u{90}"),
            ("print the screen", "\x1b[5i"),
            ("erase the scrollback", "\x1b[3J"),
            ("highlight tracking", "\x1b[1;1;1;1;1T"),
            ("focus and size reports", "\x1b[?1004;2048h"),
            ("other keyboard protocols", "\x1b[>1u\x1b[?u\x1b[>4;2m"),
            ("another character set", "\x1b%@\x0e"),
        ] {
            assert_eq!(decode(sequence), [], "{what}");
        }
    }

    #[test]
    fn a_forbidden_mode_cannot_ride_with_an_allowed_one() {
        let setting = ModeSetting {
            mode: 2004,
            is_on: true,
        };
        assert_eq!(decode("\x1b[?1004;2004h"), [Request::SetMode(setting)]);
    }

    proptest! {
        /// So no dropped byte can join its neighbours into a new sequence.
        #[test]
        fn what_is_drawn_parses_as_itself(text in "[\x1b\\[\\]P?;:0-9a-uA-Z $\x07\x18\u{9b}]{0,60}") {
            for request in decode(&text) {
                if let Request::Draw(drawn) = request {
                    prop_assert_eq!(decode(&drawn), draws(&drawn));
                }
            }
        }
    }
}
