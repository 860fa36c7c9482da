//! A model of what a program has drawn on the host's terminal. It does no I/O.

use std::panic::{AssertUnwindSafe, catch_unwind};

use paddock_sandbox::TerminalSize;

use crate::{
    modes::{self, ALTERNATE_SCREEN, ModeSetting, Modes},
    probe::HostReport,
    sequence::{Decoder, Query, Request},
};

/// Scrolls the whole screen again. That moves the cursor, which is therefore saved around it.
const RESET_SCROLL_REGION: &str = "\x1b7\x1b[r\x1b8";
/// Resets the colours, the cursor's shape, the keypad, insert mode and wrapping. Some terminals
/// restore wrapping with a saved cursor, so [`Modes`] may not know its state.
const RESET_STYLE: &str = "\x1b[0m\x1b[0 q\x1b>\x1b[4l\x1b[?7h";
const ERASE_BELOW: &str = "\x1b[J";

/// What follows from some of a program's output.
#[derive(Default)]
pub struct Effects {
    /// For the host's terminal.
    pub drawing: String,
    /// For the program.
    pub replies: String,
}

pub struct Screen {
    decoder: Decoder,
    /// It is given exactly what the host's terminal is.
    model: vt100::Parser,
    size: TerminalSize,
    modes: Modes,
    /// The sequence that last set the scroll region, which the model does not give back.
    scroll_region: String,
    foreground: String,
    background: String,
}

impl Screen {
    /// A screen with the host's colours. Call [`Self::start_at`] next.
    pub fn new(size: TerminalSize, host: &HostReport) -> Self {
        let foreground = host.foreground.as_deref().unwrap_or("rgb:ffff/ffff/ffff");
        let background = host.background.as_deref().unwrap_or("rgb:0000/0000/0000");
        Self {
            decoder: Decoder::default(),
            model: blank_model(size),
            size,
            modes: Modes::default(),
            scroll_region: String::new(),
            foreground: foreground.into(),
            background: background.into(),
        }
    }

    /// Returns what puts the host's cursor, like the model's, on `row` or else on the last row.
    pub fn start_at(&mut self, row: Option<u16>) -> String {
        let row = row.unwrap_or(self.size.rows.get());
        let drawing = format!("\x1b[{row}H{ERASE_BELOW}");
        self.update_model(&drawing);
        drawing
    }

    /// Takes the next part of the program's output.
    pub fn process(&mut self, output: &[u8]) -> Effects {
        let max_count = self.size.rows.max(self.size.columns).get();
        let mut effects = Effects::default();
        for request in self.decoder.decode(output, max_count) {
            let drawing = match request {
                Request::Draw(text) => text,
                Request::SetMode(setting) => {
                    self.modes.set(setting);
                    setting.sequence()
                }
                Request::SetScrollRegion { top, bottom } => self.set_scroll_region(top, bottom),
                Request::Reset => self.reset(),
                Request::Query(query) => {
                    effects.replies += &self.answer(query);
                    continue;
                }
            };
            self.update_model(&drawing);
            effects.drawing += &drawing;
        }
        effects
    }

    pub fn resize(&mut self, size: TerminalSize) {
        if size != self.size {
            self.size = size;
            self.scroll_region.clear();
            self.change_model(|model| model.set_size(size.rows, size.columns));
        }
    }

    /// What gives the host's terminal back: with its usual modes, and with nothing of the program's
    /// on or below the cursor's line.
    pub fn cleanup(&self) -> String {
        format!("{}\r\n{ERASE_BELOW}", self.undo_modes())
    }

    /// What moves all that is on the host's screen into its scrollback. The modes must be as usual.
    pub fn scroll_away(&self) -> String {
        let line_feeds = "\n".repeat(self.size.rows.get().into());
        format!("{line_feeds}\x1b[H")
    }

    /// What draws everything again after [`Self::cleanup`].
    pub fn redraw(&self) -> String {
        let screen = self.model.screen();
        let mut text = self.scroll_away();
        if screen.alternate_screen() {
            text += &self.model_after("\x1b[?1049l").contents_formatted();
            let setting = ModeSetting {
                mode: ALTERNATE_SCREEN,
                is_on: true,
            };
            text += &setting.sequence();
        }
        text += &screen.state_formatted();
        text += &self.scroll_region;
        text += &self.save_cursor_again();
        text += &screen.cursor_state_formatted();
        text += &screen.attributes_formatted();
        text + &self.modes.redo()
    }

    /// What gives the host's terminal the cursor that the program last saved.
    fn save_cursor_again(&self) -> String {
        let saved = self.model_after("\x1b8");
        let (row, column) = saved.cursor_position();
        let style = saved.attributes_formatted();
        format!("\x1b[{};{}H{style}\x1b7\x1b[0m", row + 1, column + 1)
    }

    /// A copy of the model, as `sequence` would leave it. That shows what the model keeps hidden.
    fn model_after(&self, sequence: &str) -> vt100::Screen {
        let mut copy = blank_model(self.size);
        *copy.screen_mut() = self.model.screen().clone();
        copy.process(sequence.as_bytes());
        copy.screen().clone()
    }

    fn undo_modes(&self) -> String {
        format!("{}{RESET_SCROLL_REGION}{RESET_STYLE}", self.modes.undo())
    }

    fn reset(&mut self) -> String {
        let drawing = self.undo_modes();
        self.modes = Modes::default();
        self.scroll_region.clear();
        drawing
    }

    fn set_scroll_region(&mut self, top: u16, bottom: u16) -> String {
        let top = top.max(1);
        let bottom = match bottom {
            0 => self.size.rows.get(),
            row => row,
        };
        self.scroll_region = format!("\x1b[{top};{bottom}r");
        self.scroll_region.clone()
    }

    fn answer(&self, query: Query) -> String {
        let TerminalSize { rows, columns } = self.size;
        match query {
            Query::Status => "\x1b[0n".into(),
            Query::CursorPosition => format!("\x1b[{}R", self.cursor_position()),
            Query::ExtendedCursorPosition => format!("\x1b[?{}R", self.cursor_position()),
            // A VT220 with colour.
            Query::PrimaryAttributes => "\x1b[?62;22c".into(),
            Query::SecondaryAttributes => "\x1b[>1;10;0c".into(),
            Query::Version => "\x1bP>|paddock\x1b\\".into(),
            Query::Size => format!("\x1b[8;{rows};{columns}t"),
            Query::Mode(number) => {
                let state = match modes::allowed(number) {
                    None => 0,
                    Some(mode) if self.modes.is_on(mode) => 1,
                    Some(_) => 2,
                };
                format!("\x1b[?{number};{state}$y")
            }
            Query::Foreground => format!("\x1b]10;{}\x1b\\", self.foreground),
            Query::Background => format!("\x1b]11;{}\x1b\\", self.background),
        }
    }

    /// `ROW;COLUMN`, from 1.
    fn cursor_position(&self) -> String {
        let (row, column) = self.model.screen().cursor_position();
        // After a full line, the model's cursor is one past the edge.
        let column = (column + 1).min(self.size.columns.get());
        format!("{};{column}", row + 1)
    }

    fn update_model(&mut self, drawing: &str) {
        self.change_model(|model| model.process(drawing.as_bytes()));
    }

    /// The model's input is hostile. A bug in it may cost a redraw, but not the person's work.
    fn change_model(&mut self, change: impl FnOnce(&mut vt100::Parser)) {
        if catch_unwind(AssertUnwindSafe(|| change(&mut self.model))).is_err() {
            self.model = blank_model(self.size);
        }
    }
}

fn blank_model(size: TerminalSize) -> vt100::Parser {
    vt100::Parser::new(size.rows, size.columns, 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: TerminalSize = TerminalSize {
        rows: vt100::Parser::DEFAULT_ROWS,
        columns: vt100::Parser::DEFAULT_COLS,
    };
    const FULL_SCREEN_PROGRAM: &[u8] =
        b"prompt\x1b[?1049h\x1b[?1;1002;1006;2004h\x1b[?25l\x1b=\x1b[2;5r\x1b[9H\x1b7\x1b[3;3H\x1b[31mred";

    fn screen() -> Screen {
        Screen::new(SIZE, &HostReport::default())
    }

    #[test]
    fn queries_are_answered_in_order_and_draw_nothing() {
        let mut screen = screen();
        screen.start_at(Some(7));
        let effects = screen.process(b"ab\x1b[6nc\x1b[6n\x1b[c\x1b[?2004$p\x1b[?1004$p");
        assert_eq!(effects.drawing, "abc");
        let expected = "\x1b[7;3R\x1b[7;4R\x1b[?62;22c\x1b[?2004;2$y\x1b[?1004;0$y";
        assert_eq!(effects.replies, expected);
    }

    #[test]
    fn cleanup_undoes_every_mode() {
        let mut screen = screen();
        let mut host = blank_model(SIZE);
        let usual_modes = host.screen().input_mode_formatted();
        host.process(screen.process(FULL_SCREEN_PROGRAM).drawing.as_bytes());
        host.process(screen.cleanup().as_bytes());

        let host = host.screen();
        assert_eq!(host.input_mode_formatted(), usual_modes);
        assert!(!host.alternate_screen() && !host.hide_cursor());
        assert_eq!(host.fgcolor(), vt100::Color::Default);
        assert_eq!(host.contents(), "prompt");
    }

    #[test]
    fn a_redraw_brings_back_both_screens_and_the_scroll_region() {
        let mut screen = screen();
        let mut host = blank_model(SIZE);
        host.process(screen.process(FULL_SCREEN_PROGRAM).drawing.as_bytes());
        host.process((screen.cleanup() + "a question" + &screen.redraw()).as_bytes());

        for output in [&b"\n\n\n\nscrolled"[..], b"\x1b8saved", b"\x1b[?1049l"] {
            host.process(screen.process(output).drawing.as_bytes());
            let expected = screen.model.screen().state_formatted();
            assert_eq!(host.screen().state_formatted(), expected);
        }
    }
}
