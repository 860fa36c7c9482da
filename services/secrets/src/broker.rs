//! The one path by which a value leaves: decide, record, and only then decrypt.

use paddock_api::{Error, Result, field, secrets::material::Source};
use paddock_guard::Caller;
use paddock_trust::{
    Action, Reason,
    table::{Mode, UseSecret},
};
use secrecy::ExposeSecret;

use crate::{
    SecretsRoom,
    store::{access, bindings::Usable, secrets},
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
                    let mut tx = self.guard.housekeeping().await?;
                    access::record(&mut tx, &user, mode, found.as_ref(), Some(refusal.reason)).await?;
                    tx.commit().await?;
                }
                return Err(Error::from(refusal).during(UseSecret::NAME));
            }
        };

        let binding = field::required("binding", found)?;
        let refused = binding.disabled.then_some(Reason::SecretDisabled);
        let mut tx = permit.write().await?;
        access::record(&mut tx, &user, mode, Some(&binding), refused).await?;
        permit.amend(|summary| summary.reason = refused);
        permit.concerns(binding.place.secret.any());
        tx.commit().await?;
        if let Some(reason) = refused {
            return Err(Error::plain(reason).next("have an admin enable it"));
        }

        let material = secrets::material(&permit, binding.place, &self.master.keys()?).await?;
        let value = match field::required("material", material.source)? {
            Source::Value(value) => value,
            Source::Vault(entry) => {
                self.vault.read(binding.place.company, &entry).await?.expose_secret().to_vec()
            }
        };
        Ok((value, binding))
    }
}
