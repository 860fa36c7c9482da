//! The filter between an agent's output and a person's terminal.

use crate::secrets::{Masker, SecretValues};
use crate::terminal::TerminalDecoder;

/// Masks secrets in a byte stream and makes it inert. The output is the same however the input is
/// cut.
pub struct OutputFilter {
    /// Sees the bytes as written, before a stray ESC can eat the first character of a secret.
    raw: Masker,
    decoder: TerminalDecoder,
    /// Sees the text as shown, in which a dropped sequence may have joined two halves of a secret.
    shown: Masker,
}

impl OutputFilter {
    /// A filter for one stream. Values added to `secrets` later are masked too.
    pub fn new(secrets: SecretValues) -> Self {
        Self {
            raw: Masker::new(secrets.clone()),
            decoder: TerminalDecoder::default(),
            shown: Masker::new(secrets),
        }
    }

    /// Takes the next chunk and returns all that is now safe to show.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        let masked = self.raw.feed(chunk, false);
        let text = self.decoder.push(&masked);
        self.shown.feed(text.as_bytes(), false)
    }

    /// Ends the stream and returns what was held back.
    pub fn finish(mut self) -> Vec<u8> {
        let masked = self.raw.feed(&[], true);
        let text = self.decoder.finish(&masked);
        self.shown.feed(text.as_bytes(), true)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const VALUES: [&str; 3] = ["hunter2", "r2d2", "clé-clé"];

    fn filter() -> OutputFilter {
        let secrets = SecretValues::default();
        for value in VALUES {
            secrets.add(value.as_bytes());
        }
        OutputFilter::new(secrets)
    }

    fn filtered<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> String {
        let mut filter = filter();
        let mut out: Vec<u8> = chunks
            .into_iter()
            .flat_map(|chunk| filter.push(chunk))
            .collect();
        out.extend(filter.finish());
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn sequences_are_dropped_or_shown_and_secrets_stay_masked() {
        for (input, shown) in [
            ("\x1b[1;31mred\x1b(B\x1b[m\r\n", "red\n"),
            ("\x1b]52;c;Zm9v\x07a\x1b]8;;http://x\x1b\\b", "ab"),
            ("\x1b]0;title\nlater", "\\x1b]0;title\nlater"),
            ("\x1b[12", "\\x1b[12"),
            ("hun\x1b[0mter2", "***"),
            ("\x1bhunter2\n", "\\x1b***\n"),
        ] {
            assert_eq!(filtered([input.as_bytes()]), shown);
        }
    }

    #[test]
    fn only_a_possible_secret_is_held_back() {
        let mut filter = filter();
        assert_eq!(filter.push(b"pass: hunt"), b"pass: ");
        assert_eq!(filter.push(b"ing"), b"hunting");
    }

    #[test]
    fn an_endless_sequence_is_shown_before_the_stream_ends() {
        let body = "x".repeat(5000);
        assert_eq!(
            filter().push(format!("\x1b]{body}").as_bytes()),
            format!("\\x1b]{body}").as_bytes()
        );
    }

    #[test]
    fn a_value_added_during_the_stream_is_masked() {
        let secrets = SecretValues::default();
        let mut filter = OutputFilter::new(secrets.clone());
        assert_eq!(filter.push(b"token "), b"token ");
        secrets.add(b"token");
        assert_eq!(filter.push(b"token "), b"*** ");
    }

    fn output() -> impl Strategy<Value = Vec<u8>> {
        let pieces = [
            "hun", "ter2", "d2", "clé", "-", "\x1b", "[", "]", "0m", "\x07", "\\", "\r", "\n",
            "\u{202e}",
        ];
        let piece = prop_oneof![
            8 => prop::sample::select(pieces.to_vec()).prop_map(Vec::from),
            1 => any::<u8>().prop_map(|byte| vec![byte]),
        ];
        prop::collection::vec(piece, 0..40).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 4000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_chunking_gives_the_same_result(input in output(), size in 1..12usize) {
            prop_assert_eq!(filtered(input.chunks(size)), filtered([&input[..]]));
        }

        #[test]
        fn the_result_is_inert_and_holds_no_secret(input in output()) {
            let shown = filtered([&input[..]]);
            prop_assert_eq!(crate::inert(&shown), shown.as_str());
            prop_assert!(VALUES.iter().all(|value| !shown.contains(value)));
        }
    }
}
