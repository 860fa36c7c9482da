//! The one path by which a value leaves: decide, record, and only then decrypt.
//!
//! Uses that arrive together share a look at the bindings, a commit and a reading of the master keys.

use std::sync::Arc;

use paddock_api::{
    Error, Result, field,
    secrets::{Material, material::Source},
};
use paddock_guard::{Batch, BatchedWrite, Caller};
use paddock_keys::Keyring;
use paddock_trust::{
    Action, Reason,
    table::{Mode, UseSecret},
};
use prost::Message;
use secrecy::ExposeSecret;

use crate::{
    SecretsServer,
    provider::MasterKeys,
    store::{
        access,
        bindings::{self, Usable},
    },
};

#[allow(clippy::large_enum_variant, reason = "it is moved once")]
pub enum Wanted {
    /// The secret with that name, through whichever `fetched` binding the run has.
    Named(String),
    /// The binding that the request names. `fits` is false if the request is not one that it covers.
    Bound { found: Option<Usable>, fits: bool },
}

pub struct Use {
    caller: Undecided,
    mode: Mode,
    wanted: Wanted,
    master: MasterKeys,
}

/// A try leaves a record even if its caller goes, or the database fails, before its turn.
struct Undecided(Option<Caller>);

impl Drop for Undecided {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Caller::give_up);
    }
}

impl SecretsServer {
    pub(crate) async fn release(
        &self,
        caller: Caller,
        mode: Mode,
        wanted: Wanted,
    ) -> Result<(Vec<u8>, Usable)> {
        let (binding, keys) = self
            .uses
            .run(Use {
                caller: Undecided(Some(caller)),
                mode,
                wanted,
                master: self.master.clone(),
            })
            .await?;
        let opened = binding.envelope.open(&keys, binding.place)?;
        let material = Material::decode(opened.expose_secret()).map_err(Error::internal)?;
        let value = match field::required("material", material.source)? {
            Source::Value(value) => value,
            Source::Vault(entry) => self
                .vault
                .read(binding.place.company, &entry)
                .await?
                .expose_secret()
                .to_vec(),
        };
        Ok((value, binding))
    }
}

impl BatchedWrite for Use {
    type Done = (Usable, Arc<Keyring>);

    async fn run_all(tx: &mut Batch, all: Vec<Self>) -> Result<Vec<Result<Self::Done>>> {
        let named = all.iter().filter_map(|one| match &one.wanted {
            Wanted::Named(name) => Some((&**one.caller.0.as_ref()?.standing(), name.as_str())),
            Wanted::Bound { .. } => None,
        });
        let mut named = bindings::to_fetch(tx, &named.collect::<Vec<_>>())
            .await?
            .into_iter();
        let mut keys = None;
        let serve = |Self {
                         mut caller,
                         mode,
                         wanted,
                         master,
                     }| {
            let (found, fits) = match wanted {
                Wanted::Bound { found, fits } => (found, fits),
                Wanted::Named(_) => match named.next().flatten().transpose() {
                    Ok(found) => (found, true),
                    Err(unreadable) => return Ok(Err(unreadable)),
                },
            };
            let caller = field::required("caller", caller.0.take())?;
            Ok(decide(tx, caller, mode, found, fits)?.and_then(|binding| {
                Ok((
                    binding,
                    keys.get_or_insert_with(|| master.keys().map(Arc::new))
                        .clone()?,
                ))
            }))
        };
        all.into_iter().map(serve).collect()
    }
}

/// A refusal is recorded too, and fails nobody else.
fn decide(
    tx: &mut Batch,
    caller: Caller,
    mode: Mode,
    found: Option<Usable>,
    fits: bool,
) -> Result<Result<Usable>> {
    let user = caller.standing().clone();
    let action = UseSecret {
        mode,
        binding: found.as_ref().filter(|_| fits).map(|found| found.bound),
    };
    let permit = match caller.decide(action) {
        Ok(permit) => permit,
        Err(refusal) => {
            if user.company.is_some() {
                access::record(tx, &user, mode, found.as_ref(), Some(refusal.reason))?;
            }
            return Ok(Err(Error::from(refusal).during(UseSecret::NAME)));
        }
    };

    let binding = field::required("binding", found)?;
    let refused = binding.disabled.then_some(Reason::SecretDisabled);
    permit.amend(|summary| summary.reason = refused);
    permit.concerns(binding.place.secret.any());
    access::record(tx, &user, mode, Some(&binding), refused)?;
    tx.conclude(&permit, Ok(()))??;
    Ok(refused.map_or(Ok(binding), |reason| {
        Err(Error::plain(reason).next("have an admin enable it"))
    }))
}
