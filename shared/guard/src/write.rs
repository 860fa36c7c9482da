//! A permit's transaction. The change, its audit record and its remembered response commit together.

use std::ops::{Deref, DerefMut};

use paddock_api::{Error, Result};
use paddock_keys::Keyring;
use paddock_store::{
    Conn, audit, quotas,
    requests::{self, Answered},
};
use paddock_trust::{AnyId, Reason};
use prost::Message;
use secrecy::ExposeSecret;
use tokio::sync::OwnedSemaphorePermit;

use crate::{Permit, Reply, quota::AUDIT_RECORD_BYTES};

/// A transaction that a check has opened.
pub trait Tx: DerefMut<Target = Conn> {
    fn keys(&self) -> &Keyring;
}

pub struct Write<'a, A> {
    permit: &'a Permit<A>,
    tx: Held<'a>,
    request: Option<RequestKey>,
    quota_owner: Option<AnyId>,
    may_pass_quota: bool,
    /// Held until the transaction has ended.
    turn: Option<OwnedSemaphorePermit>,
}

enum Held<'a> {
    Own(Conn),
    /// It is shared, and is not this write's to commit.
    Lent(&'a mut Conn),
}

/// A request that has an id, and a digest of its body.
#[derive(Clone, Copy)]
pub struct RequestKey {
    pub(crate) id: [u8; 32],
    pub(crate) digest: [u8; 32],
}

impl RequestKey {
    pub(crate) fn replay<R: Message + Default>(
        self,
        keys: &Keyring,
        first: &Answered,
    ) -> Result<R> {
        // Its key may have been given up. That is no fault of those who share the transaction.
        let response = keys
            .open(first.response_to(self.digest)?, &[&self.id])
            .map_err(|_| {
                Error::new(
                    Reason::RequestIdReused,
                    "that request has been carried out, and its response can no longer be read",
                )
            })?;
        R::decode(response.expose_secret()).map_err(Error::internal)
    }

    /// A response can hold a payload, such as the text of a card, so it is sealed.
    pub(crate) fn remember(self, tx: &mut impl Tx, response: &impl Message) -> Result<Answered> {
        let response = tx
            .keys()
            .seal(&response.encode_to_vec(), &[&self.id])
            .map_err(Error::internal)?;
        let answered = Answered {
            digest: self.digest.into(),
            response,
        };
        requests::remember(tx, self.id, &answered).map(|()| answered)
    }
}

pub enum Begun<'a, A, R> {
    Fresh(Write<'a, A>),
    /// The request was made before, and this was its response.
    Replay(R),
}

impl<A> Permit<A> {
    pub fn once(&self, request_id: &str, request: &impl Message) -> Result<Option<RequestKey>> {
        Ok(self.request_key(request_id)?.map(|id| RequestKey {
            id,
            digest: paddock_keys::digest(&[&request.encode_to_vec()]),
        }))
    }

    /// For a write that is safe to repeat by its nature.
    pub async fn write(&self) -> Result<Write<'_, A>> {
        let quota_owner = self.standing().quota_owner();
        let turn = match quota_owner {
            Some(owner) => Some(self.guard.quotas.take_turn(owner).await?),
            None => None,
        };
        let tx = Held::Own(self.guard.db.begin().await?);
        Ok(Write {
            permit: self,
            tx,
            request: None,
            quota_owner,
            may_pass_quota: false,
            turn,
        })
    }

    /// For a write that takes a request id. See [`crate::begin!`].
    pub async fn begin<R: Message + Default>(
        &self,
        request_id: &str,
        request: &impl Message,
    ) -> Result<Begun<'_, A, R>> {
        let request = self.once(request_id, request)?;
        let mut write = Write {
            request,
            ..self.write().await?
        };
        if let Some(once) = request
            && let Some(first) = requests::claim(&mut write, once.id, once.digest).await?
        {
            // The first may still be waiting for the commit that the two share.
            write.own()?.commit().await?;
            return once.replay(self.keys(), &first).map(Begun::Replay);
        }
        Ok(Begun::Fresh(write))
    }
}

impl<'a, A> Write<'a, A> {
    pub(crate) fn lent(permit: &'a Permit<A>, tx: &'a mut Conn) -> Self {
        Self {
            permit,
            tx: Held::Lent(tx),
            request: None,
            quota_owner: None,
            may_pass_quota: false,
            turn: None,
        }
    }

    fn own(self) -> Result<Conn> {
        if let Held::Own(tx) = self.tx {
            Ok(tx)
        } else {
            Err(Error::internal("an errand commits for the others"))
        }
    }

    pub fn permit(&self) -> &'a Permit<A> {
        self.permit
    }

    /// Counts this write against `owner`'s storage quota. It is for what a trusted caller stores on a run's behalf.
    pub fn count_against(&mut self, owner: Option<AnyId>) {
        self.quota_owner = owner;
    }

    /// Whether the storage quota that this write counts against, if there is one, is not used up yet.
    pub async fn has_quota(&mut self) -> Result<bool> {
        let Some(owner) = self.quota_owner else {
            return Ok(true);
        };
        let used: u64 = quotas::used(self, vec![owner]).await?.into_values().sum();
        Ok(used < self.permit.guard.quotas.storage_limit)
    }

    /// Lets this write commit although its storage quota is used up. It is only for a write that safety depends
    /// on, and that the caller cannot repeat at will.
    pub fn allow_past_quota(&mut self) {
        self.may_pass_quota = true;
    }

    /// Commits, and remembers `response` for a retry.
    pub async fn reply<R: Message>(mut self, response: R) -> Reply<R> {
        if let Some(once) = self.request {
            once.remember(&mut self, &response)?;
        }
        self.commit().await?;
        Ok(tonic::Response::new(response))
    }

    pub async fn commit(mut self) -> Result<()> {
        let permit = self.permit;
        if let Some(owner) = self.quota_owner {
            let bytes = self.stored_bytes() + AUDIT_RECORD_BYTES;
            let total = quotas::add(&mut self, owner, bytes).await?;
            if total > permit.guard.quotas.storage_limit && !self.may_pass_quota {
                return Err(permit.guard.quotas.refuse(permit));
            }
        }
        let turn = self.turn.take();
        let mut tx = self.own()?;
        audit::append(
            &mut tx,
            permit.keys(),
            permit.record().as_ref().map(|record| &record.summary),
        )?;

        // In a task of its own. If the caller left during the commit, the record would be stored and then queued as well.
        let mut record = permit.record().take();
        let committing = tokio::spawn(async move {
            let outcome = tx.commit().await;
            drop(turn);
            if let Some(committed) = record.take_if(|_| outcome.is_ok()) {
                committed.stored();
            }
            (outcome, record)
        });
        let (outcome, unstored) = committing.await.map_err(Error::internal)?;
        *permit.record() = unstored;
        outcome
    }
}

impl<A> Tx for Write<'_, A> {
    fn keys(&self) -> &Keyring {
        self.permit.keys()
    }
}

impl<A> Deref for Write<'_, A> {
    type Target = Conn;

    fn deref(&self) -> &Conn {
        match &self.tx {
            Held::Own(tx) => tx,
            Held::Lent(tx) => tx,
        }
    }
}

impl<A> DerefMut for Write<'_, A> {
    fn deref_mut(&mut self) -> &mut Conn {
        match &mut self.tx {
            Held::Own(tx) => tx,
            Held::Lent(tx) => tx,
        }
    }
}
