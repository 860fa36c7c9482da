//! The one path by which a value leaves: decide, record, and only then decrypt.

use paddock_api::{
    Error, Result, field,
    secrets::{Material, material::Source},
};
use paddock_guard::Caller;
use paddock_trust::{
    Action, Reason,
    table::{Mode, UseSecret},
};
use prost::Message;
use secrecy::ExposeSecret;

use crate::{
    SecretsRoom,
    store::{access::Use, bindings::Usable},
};

impl SecretsRoom {
    /// `found` is the binding that the request names. `fits` is false if the request is not one that it covers.
    pub(crate) async fn release(
        &self,
        caller: Caller<'_>,
        mode: Mode,
        found: Option<Usable>,
        fits: bool,
    ) -> Result<(Vec<u8>, Usable)> {
        let user = caller.standing().clone();
        let action = UseSecret { mode, binding: found.as_ref().filter(|_| fits).map(|found| found.bound) };
        let permit = match caller.decide(action) {
            Ok(permit) => permit,
            Err(refusal) => {
                if user.company.is_some() {
                    self.uses.run(Use::new(None, &user, mode, found.as_ref(), Some(refusal.reason))).await?;
                }
                return Err(Error::from(refusal).during(UseSecret::NAME));
            }
        };

        let binding = field::required("binding", found)?;
        let refused = binding.disabled.then_some(Reason::SecretDisabled);
        permit.amend(|summary| summary.reason = refused);
        permit.concerns(binding.place.secret.any());
        self.uses.run(Use::new(Some(permit.for_any_action()), &user, mode, Some(&binding), refused)).await?;
        if let Some(reason) = refused {
            return Err(Error::plain(reason).next("have an admin enable it"));
        }

        let opened = binding.envelope.open(&self.master.keys()?, binding.place)?;
        let material = Material::decode(opened.expose_secret()).map_err(Error::internal)?;
        let value = match field::required("material", material.source)? {
            Source::Value(value) => value,
            Source::Vault(entry) => {
                self.vault.read(binding.place.company, &entry).await?.expose_secret().to_vec()
            }
        };
        Ok((value, binding))
    }
}
