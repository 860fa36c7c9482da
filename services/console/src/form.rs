//! The fields of a submitted form or of a query string.

use std::str::FromStr;

use paddock_api::{Error, Result};

/// Names and values, in the order in which they were sent. A name can occur more than once.
#[derive(Clone, Default, serde::Deserialize)]
#[serde(transparent)]
pub struct FormData(Vec<(String, String)>);

impl FormData {
    /// Returns every value of the field `name`.
    pub fn all(&self, name: &str) -> Vec<String> {
        self.values(name).map(Into::into).collect()
    }

    /// Returns whether the field `name` has `value` among its values.
    pub fn has(&self, name: &str, value: &str) -> bool {
        self.values(name).any(|sent| sent == value)
    }

    /// Returns a field's last value as it was typed, or an empty string.
    pub fn text(&self, name: &str) -> String {
        let value = self.values(name).last().unwrap_or_default();
        // A browser sends each line break as CRLF.
        value.replace("\r\n", "\n")
    }

    /// Returns a field's last value without the space around it, or an empty string.
    pub fn get(&self, name: &str) -> String {
        self.text(name).trim().into()
    }

    /// Parses a field as one of an enum's values. An empty field gives the default.
    pub fn choice<T: FromStr + Default>(&self, name: &str) -> Result<T> {
        let value = self.get(name);
        if value.is_empty() {
            return Ok(T::default());
        }
        value.parse().map_err(|_| invalid_choice(name))
    }

    /// Returns these fields as a query string, with `name` set to `value`.
    pub fn query_with(&self, name: &str, value: &str) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        for (other_name, other_value) in &self.0 {
            if other_name != name && !other_value.is_empty() {
                query.append_pair(other_name, other_value);
            }
        }
        query.append_pair(name, value);
        format!("?{}", query.finish())
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter(move |(sent_name, _)| sent_name == name)
            .map(|(_, value)| value.as_str())
    }
}

/// Returns the error for a field whose value is none of those that the form offers.
pub fn invalid_choice(name: &str) -> Error {
    Error::invalid(name, "is not one of the choices")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn form(query: &str) -> FormData {
        let fields = form_urlencoded::parse(query.as_bytes());
        FormData(fields.into_owned().collect())
    }

    #[test]
    fn the_last_value_counts_and_has_plain_line_breaks() {
        let form = form("a=1&a=+x%0D%0Ay+");
        assert_eq!(form.text("a"), " x\ny ");
        assert_eq!(form.get("a"), "x\ny");
        assert!(form.has("a", "1"));
    }

    #[test]
    fn a_link_to_another_page_keeps_the_filters_that_are_set() {
        let query = form("page=1&agent=a&issue=").query_with("page", "2&3");
        assert_eq!(query, "?agent=a&page=2%263");
    }
}
