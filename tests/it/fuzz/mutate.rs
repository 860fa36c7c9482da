//! Makes new inputs from good ones, in the same order for the same seed.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::rig::scale;

/// Fragments that mean something to a parser of JSON, YAML or shell.
const PIECES: [&str; 30] = [
    "\0",
    "\n",
    "\r\n",
    "\u{feff}",
    "\u{202e}",
    "é",
    "𝄞",
    "\"",
    "'",
    "\\",
    "`",
    "$(",
    "${",
    "$((",
    "{",
    "}",
    "[",
    "]",
    "(",
    ")",
    "<<",
    "|",
    "&",
    ";",
    ": ",
    "- ",
    "*a",
    "&a ",
    "{1..99}",
    "18446744073709551616",
];

/// Makes random changes to a few good inputs, which are its seeds.
pub struct Mutator {
    random: Rng,
    seeds: Vec<Vec<u8>>,
}

/// Adds to `pointers` the JSON pointer of each part of `value`, and then `own`, which is its own.
fn collect_pointers(value: &Value, own: String, pointers: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                collect_pointers(field, format!("{own}/{name}"), pointers);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                collect_pointers(item, format!("{own}/{index}"), pointers);
            }
        }
        _ => {}
    }
    pointers.push(own);
}

impl Mutator {
    /// Makes `quick` inputs, or fifty times as many under `tests/run fuzz`. `PADDOCK_TEST_SEED`
    /// picks other ones.
    pub fn inputs(
        seeds: impl IntoIterator<Item = impl Into<Vec<u8>>>,
        quick: usize,
    ) -> impl Iterator<Item = Vec<u8>> {
        let seed = std::env::var("PADDOCK_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
        let mut mutator = Self {
            random: Rng::with_seed(seed),
            seeds: seeds.into_iter().map(Into::into).collect(),
        };
        std::iter::repeat_with(move || mutator.next()).take(scale(quick, quick * 50))
    }

    fn pick_seed(&mut self) -> Vec<u8> {
        self.random.choice(&self.seeds).unwrap().clone()
    }

    fn next(&mut self) -> Vec<u8> {
        let mut input = self.pick_seed();
        for _ in 0..self.random.usize(1..4) {
            // JSON may be in a line of a stream of events.
            let mut lines: Vec<_> = input
                .split(|byte| *byte == b'\n')
                .map(<[u8]>::to_vec)
                .collect();
            let line = self.random.usize(..lines.len());
            let start = lines[line]
                .iter()
                .position(|byte| *byte == b'{')
                .unwrap_or_default();
            match serde_json::from_slice(&lines[line][start..]) {
                Ok(value) if self.random.u8(..4) > 0 => {
                    let changed = self.mutate_json(value).to_string();
                    lines[line].splice(start.., changed.into_bytes());
                    input = lines.join(&b'\n');
                }
                _ => self.mutate_bytes(&mut input),
            }
        }
        input
    }

    /// Replaces, removes, repeats or inserts some bytes.
    fn mutate_bytes(&mut self, input: &mut Vec<u8>) {
        let start = self.random.usize(..=input.len());
        let part = start..input.len().min(start + self.random.usize(..12));
        let piece = self.random.choice(PIECES).unwrap().as_bytes();
        let (replaced, replacement) = match self.random.u8(..12) {
            0 => (part, vec![self.random.u8(..)]),
            1 | 2 => (part, Vec::new()),
            3 => (start..input.len(), Vec::new()),
            4 => (part.clone(), input[part].repeat(self.random.usize(2..200))),
            5 => (part, piece.repeat(self.random.usize(2..2_000))),
            6 | 7 => (start..start, self.pick_seed()),
            _ => (start..start, piece.into()),
        };
        input.splice(replaced, replacement);
    }

    /// Replaces one part of `value`, so that the result is still JSON.
    fn mutate_json(&mut self, mut value: Value) -> Value {
        let mut pointers = Vec::new();
        collect_pointers(&value, String::new(), &mut pointers);
        let from = self.random.choice(&pointers).unwrap();
        let to = self.random.choice(&pointers).unwrap();
        let other = value.pointer(from).cloned().unwrap_or_default();
        let Some(place) = value.pointer_mut(to) else {
            return value;
        };
        let odd = [
            json!(null),
            json!(true),
            json!(-1),
            json!(u64::MAX),
            json!(i64::MAX),
            json!(1e300),
            json!(""),
            json!([]),
            json!({}),
        ];
        *place = match (self.random.u8(..4), place.as_str()) {
            (0 | 1, Some(text)) => {
                let mut bytes = text.into();
                self.mutate_bytes(&mut bytes);
                String::from_utf8_lossy(&bytes).into()
            }
            (2, _) => other,
            _ => self.random.choice(odd).unwrap(),
        };
        value
    }
}
