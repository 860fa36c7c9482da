//! The provider that keeps values in Paddock's own database, under envelope encryption.
//!
//! Its source is the value itself, so the value is what the version's
//! [envelope](crate::rules::Envelope) holds.

use paddock_api::{
    Error, Result,
    secrets::{self as pb, material::Source},
};
use paddock_trust::CompanyId;

use super::{SecretProvider, wrong_source};

const MAX_VALUE: usize = 64 << 10;

pub struct LocalProvider;

#[tonic::async_trait]
impl SecretProvider for LocalProvider {
    fn kind(&self) -> pb::Provider {
        pb::Provider::Local
    }

    async fn check(&self, _: CompanyId, source: &Source) -> Result<()> {
        let Source::Value(value) = source else {
            return Err(wrong_source());
        };
        check_value(value)
    }

    async fn read(&self, _: CompanyId, source: Source) -> Result<Vec<u8>> {
        let Source::Value(value) = source else {
            return Err(wrong_source());
        };
        Ok(value)
    }
}

fn check_value(value: &[u8]) -> Result<()> {
    if value.is_empty() {
        return Err(Error::invalid("value", "is empty"));
    }
    if value.len() > MAX_VALUE {
        return Err(Error::too_large("value", MAX_VALUE, "bytes"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_has_from_one_byte_to_64_kib() {
        assert!(check_value(b"").is_err());
        assert!(check_value(b"x").is_ok());
        assert!(check_value(&vec![0; 65_536]).is_ok());
        assert!(check_value(&vec![0; 65_537]).is_err());
    }
}
