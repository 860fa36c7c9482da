//! Finds the keys with which a person ends a session, whatever its program does with Ctrl-C.

/// Ctrl-], as in telnet.
const ESCAPE: u8 = 0x1d;
const QUIT: u8 = b'q';

/// The keys that end a session, as a person is told them.
pub const HOW_TO_QUIT: &str = "Ctrl-] and then q";

/// What some keys mean.
#[derive(Debug, PartialEq, Eq)]
pub enum Typed {
    ForProgram(Vec<u8>),
    Quit,
}

#[derive(Default)]
pub struct EscapeKey {
    was_just_pressed: bool,
}

impl EscapeKey {
    /// Pressed twice, the escape key is sent once. Before any other key, both are sent.
    pub fn interpret(&mut self, keys: &[u8]) -> Typed {
        let mut forwarded = Vec::new();
        for &key in keys {
            let follows_escape = std::mem::take(&mut self.was_just_pressed);
            match key {
                QUIT if follows_escape => return Typed::Quit,
                ESCAPE if follows_escape => forwarded.push(ESCAPE),
                ESCAPE => self.was_just_pressed = true,
                _ if follows_escape => forwarded.extend([ESCAPE, key]),
                _ => forwarded.push(key),
            }
        }
        Typed::ForProgram(forwarded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_escape_key_and_then_q_quits() {
        let mut escape = EscapeKey::default();
        let typed = escape.interpret(b"q\x1d\x1dq\x1dx\x1d");
        assert_eq!(typed, Typed::ForProgram(b"q\x1dq\x1dx".into()));
        assert_eq!(escape.interpret(b"q"), Typed::Quit);
    }
}
