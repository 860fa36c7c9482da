//! The transaction in which uses of secrets are decided and recorded.
//!
//! Uses that arrive together share one look at the bindings, one commit, and one reading of the
//! master keys.

use std::sync::Arc;

use paddock_api::{Error, Result, field};
use paddock_guard::{
    Caller,
    batch::{Batch, BatchFailed, BatchedWrite, Outcome},
};
use paddock_keys::Keyring;
use paddock_trust::{
    Action, Reason, Standing,
    table::{Mode, UseSecret},
};

use crate::{
    master_keys::MasterKeyFile,
    rules::{FetchByName, ResolvedBinding, SecretUse},
    store::{access_records, bindings::FetchedBindings},
};

/// The binding through which a caller wants to use a secret.
pub enum BindingChoice {
    /// Whichever `fetched` binding the run has of the secret with this name. The batch looks it up.
    BySecretName(String),
    Found(ResolvedBinding),
    /// The binding exists, but its route does not cover the request. It allows nothing, and is only
    /// named in the access record.
    NotCovering(ResolvedBinding),
    Missing,
}

impl BindingChoice {
    /// The binding on which the decision rests.
    fn covering(&self) -> Option<&ResolvedBinding> {
        match self {
            Self::Found(binding) => Some(binding),
            Self::BySecretName(_) | Self::NotCovering(_) | Self::Missing => None,
        }
    }

    /// The binding that the access record names.
    fn named(&self) -> Option<&ResolvedBinding> {
        match self {
            Self::Found(binding) | Self::NotCovering(binding) => Some(binding),
            Self::BySecretName(_) | Self::Missing => None,
        }
    }
}

/// One caller's request to use a secret, waiting for its batch.
pub struct UseRequest {
    caller: UndecidedCaller,
    user: Arc<Standing>,
    mode: Mode,
    choice: BindingChoice,
    master_keys: MasterKeyFile,
}

/// A use that has been allowed, and whose record has committed.
pub struct AllowedUse {
    pub binding: ResolvedBinding,
    pub master_keys: Arc<Keyring>,
}

/// Makes sure that an attempt leaves an audit record, even if its caller leaves or the database
/// fails before it is decided.
struct UndecidedCaller(Option<Caller>);

impl UndecidedCaller {
    fn into_caller(mut self) -> Result<Caller> {
        field::required("caller", self.0.take())
    }
}

impl Drop for UndecidedCaller {
    fn drop(&mut self) {
        if let Some(caller) = self.0.take() {
            caller.record_undecided();
        }
    }
}

impl UseRequest {
    pub fn new(
        caller: Caller,
        mode: Mode,
        choice: BindingChoice,
        master_keys: MasterKeyFile,
    ) -> Self {
        Self {
            user: caller.standing().clone(),
            caller: UndecidedCaller(Some(caller)),
            mode,
            choice,
            master_keys,
        }
    }

    fn fetch_by_name(&self) -> Option<FetchByName<'_>> {
        let BindingChoice::BySecretName(name) = &self.choice else {
            return None;
        };
        let user = &self.user;
        Some(FetchByName { user, name })
    }

    /// Decides the use and records it, whether it is allowed or refused.
    fn decide(self, batch: &mut Batch<UseSecret>) -> Result<Outcome<ResolvedBinding>, BatchFailed> {
        let action = UseSecret {
            mode: self.mode,
            binding: self.choice.covering().map(|binding| binding.bound),
        };
        let permit = match self.caller.into_caller()?.decide(action) {
            Ok(permit) => permit,
            Err(refusal) => {
                let attempt = SecretUse {
                    user: &self.user,
                    mode: self.mode,
                    binding: self.choice.named(),
                    refusal: Some(refusal.reason),
                };
                // A service that calls for itself is in no company, and has only its audit record.
                if let Some(company) = self.user.company {
                    access_records::record(batch, company, &attempt)?;
                }
                return Ok(Err(Error::from(refusal).during(UseSecret::NAME)));
            }
        };

        let BindingChoice::Found(binding) = self.choice else {
            return Err(Error::internal("a use was allowed with no binding").into());
        };
        let refusal = binding.disabled.then_some(Reason::SecretDisabled);
        permit.amend(|summary| summary.reason = refusal);
        permit.record_subject(binding.version.secret.any());
        let attempt = SecretUse {
            user: &self.user,
            mode: self.mode,
            binding: Some(&binding),
            refusal,
        };
        access_records::record(batch, permit.company(), &attempt)?;
        // The audit record commits with the batch even if the secret is disabled.
        batch.finish_write(&permit, Ok(()))??;

        match refusal {
            Some(reason) => Ok(Err(Error::plain(reason).next("have an admin enable it"))),
            None => Ok(Ok(binding)),
        }
    }
}

impl BatchedWrite for UseRequest {
    const KIND: &'static str = "secret";

    type Action = UseSecret;
    type Output = AllowedUse;

    async fn run_batch(
        batch: &mut Batch<UseSecret>,
        requests: Vec<Self>,
    ) -> Result<Vec<Outcome<AllowedUse>>, BatchFailed> {
        let fetched = look_up_names(batch, &requests).await?;

        let mut master_keys = SharedMasterKeys::default();
        let mut outcomes = Vec::new();
        for (mut request, fetched) in requests.into_iter().zip(fetched) {
            match fetched {
                Ok(Some(binding)) => request.choice = BindingChoice::Found(binding),
                Ok(None) => {}
                Err(damaged) => {
                    outcomes.push(Err(damaged));
                    continue;
                }
            }
            let file = request.master_keys.clone();
            outcomes.push(match request.decide(batch)? {
                Ok(binding) => master_keys.allow(binding, &file),
                Err(refusal) => Err(refusal),
            });
        }
        Ok(outcomes)
    }
}

/// For each request, in order, the binding that its secret's name leads to. It is `None` for a
/// request that gave no name, and an error for one whose binding is damaged.
async fn look_up_names(
    batch: &mut Batch<UseSecret>,
    requests: &[UseRequest],
) -> Result<Vec<Outcome<Option<ResolvedBinding>>>> {
    let fetches: Vec<_> = requests
        .iter()
        .filter_map(UseRequest::fetch_by_name)
        .collect();
    let found = FetchedBindings::read(batch, &fetches).await?;
    let mut bindings = Vec::new();
    for request in requests {
        bindings.push(match request.fetch_by_name() {
            Some(fetch) => found.get(&fetch),
            None => Ok(None),
        });
    }
    Ok(bindings)
}

/// The master keys of one batch. They are read once, when the first use is allowed.
#[derive(Default)]
struct SharedMasterKeys {
    read: Option<Result<Arc<Keyring>>>,
}

impl SharedMasterKeys {
    fn allow(&mut self, binding: ResolvedBinding, file: &MasterKeyFile) -> Result<AllowedUse> {
        let keys = self.read.get_or_insert_with(|| file.read().map(Arc::new));
        Ok(AllowedUse {
            binding,
            master_keys: keys.clone()?,
        })
    }
}
