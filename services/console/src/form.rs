//! What a form or a query string says.

use std::str::FromStr;

use paddock_api::{Error, Result, field};

#[derive(Clone, Default, serde::Deserialize)]
#[serde(transparent)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    pub fn all(&self, name: &str) -> Vec<String> {
        self.0
            .iter()
            .filter(|(own, _)| own == name)
            .map(|(_, value)| value.clone())
            .collect()
    }

    pub fn has(&self, name: &str, value: &str) -> bool {
        self.0.iter().any(|own| own.0 == name && own.1 == value)
    }

    /// As it was typed. A browser sends each line break as CRLF.
    pub fn text(&self, name: &str) -> String {
        self.all(name)
            .pop()
            .unwrap_or_default()
            .replace("\r\n", "\n")
    }

    pub fn get(&self, name: &str) -> String {
        self.text(name).trim().into()
    }

    /// One of an enum's words, or its default if none was chosen.
    pub fn choice<T: FromStr + Default>(&self, name: &str) -> Result<T> {
        field::given(&self.get(name)).map_or(Ok(T::default()), |word| {
            word.parse()
                .map_err(|_| Error::invalid(name, "is not one of the choices"))
        })
    }

    /// The same query, with `name` changed.
    pub fn with(&self, name: &str, value: &str) -> String {
        let kept = self
            .0
            .iter()
            .filter(|(own, value)| own != name && !value.is_empty());
        format!(
            "?{}",
            form_urlencoded::Serializer::new(String::new())
                .extend_pairs(kept)
                .append_pair(name, value)
                .finish()
        )
    }
}
