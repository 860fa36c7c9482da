//! The private modes of the host's terminal that a program may change.

use std::collections::BTreeSet;

pub const ALTERNATE_SCREEN: u16 = 1049;
const AUTOWRAP: u16 = 7;
const VISIBLE_CURSOR: u16 = 25;
const SYNCHRONIZED_OUTPUT: u16 = 2026;

/// No mode here makes a terminal send anything, unless the person types, pastes or uses the mouse.
const ALLOWED: [u16; 10] = [
    1, // Application cursor keys.
    AUTOWRAP,
    VISIBLE_CURSOR,
    1000, // Mouse buttons.
    1002, // Mouse drags.
    1003, // Mouse movement.
    1006, // The SGR format for those three.
    ALTERNATE_SCREEN,
    2004, // Bracketed paste.
    SYNCHRONIZED_OUTPUT,
];

/// The number under which a mode is passed on, or `None` if it is not.
pub fn allowed(number: u16) -> Option<u16> {
    match number {
        47 | 1047 => Some(ALTERNATE_SCREEN),
        _ => ALLOWED.contains(&number).then_some(number),
    }
}

/// One mode, and whether it is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModeSetting {
    pub mode: u16,
    pub is_on: bool,
}

impl ModeSetting {
    fn usual(mode: u16) -> Self {
        let is_on = matches!(mode, AUTOWRAP | VISIBLE_CURSOR);
        Self { mode, is_on }
    }

    pub fn sequence(self) -> String {
        let action = if self.is_on { 'h' } else { 'l' };
        format!("\x1b[?{}{action}", self.mode)
    }
}

/// The state of all the allowed modes.
#[derive(Default)]
pub struct Modes {
    /// Those that differ from their usual setting.
    changed: BTreeSet<u16>,
}

impl Modes {
    pub fn set(&mut self, setting: ModeSetting) {
        if setting == ModeSetting::usual(setting.mode) {
            self.changed.remove(&setting.mode);
        } else {
            self.changed.insert(setting.mode);
        }
    }

    pub fn is_on(&self, mode: u16) -> bool {
        ModeSetting::usual(mode).is_on != self.changed.contains(&mode)
    }

    /// What puts every changed mode back to its usual setting.
    pub fn undo(&self) -> String {
        let usual = self.changed.iter().copied().map(ModeSetting::usual);
        usual.map(ModeSetting::sequence).collect()
    }

    /// What changes them again, but for the alternate screen, which would be cleared.
    pub fn redo(&self) -> String {
        let mut text = String::new();
        for &mode in &self.changed {
            if mode != ALTERNATE_SCREEN {
                let is_on = self.is_on(mode);
                text += &ModeSetting { mode, is_on }.sequence();
            }
        }
        text
    }
}
