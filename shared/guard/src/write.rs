//! A permit's transaction. The change, its audit record and its remembered response commit together.

use std::ops::{Deref, DerefMut};

use paddock_api::{Error, Result};
use paddock_keys::Keyring;
use paddock_store::{Conn, audit, requests};
use prost::Message;
use secrecy::ExposeSecret;

use crate::{Permit, Reply, permit::Record};

/// A transaction that a check has opened.
pub trait Tx: DerefMut<Target = Conn> {
    fn keys(&self) -> &Keyring;
}

pub struct Write<'a, A> {
    permit: &'a Permit<A>,
    tx: Conn,
    request: Option<Once>,
}

/// A request that has an id, and a digest of its body.
#[derive(Clone, Copy)]
pub struct Once {
    pub(crate) id: [u8; 32],
    pub(crate) digest: [u8; 32],
}

impl Once {
    pub(crate) fn open<R: Message + Default>(self, keys: &Keyring, sealed: &[u8]) -> Result<R> {
        R::decode(keys.open(sealed, &[&self.id]).map_err(Error::internal)?.expose_secret())
            .map_err(Error::internal)
    }

    /// A response can hold a payload, such as the text of a card, so it is sealed.
    pub async fn remember(self, tx: &mut impl Tx, response: &impl Message) -> Result<()> {
        let sealed = tx.keys().seal(&response.encode_to_vec(), &[&self.id]).map_err(Error::internal)?;
        requests::remember(tx, self.id, self.digest, sealed).await
    }
}

pub enum Begun<'a, A, R> {
    Fresh(Write<'a, A>),
    /// The request was made before, and this was its response.
    Replay(R),
}

impl<A> Permit<A> {
    pub fn once(&self, request_id: &str, request: &impl Message) -> Result<Option<Once>> {
        Ok(self
            .request_key(request_id)?
            .map(|id| Once { id, digest: paddock_keys::digest(&[&request.encode_to_vec()]) }))
    }

    /// For a write that is safe to repeat by its nature.
    pub async fn write(&self) -> Result<Write<'_, A>> {
        Ok(Write { permit: self, tx: self.guard.db.begin().await?, request: None })
    }

    /// For a write that takes a request id. See [`crate::begin!`].
    pub async fn begin<R: Message + Default>(
        &self,
        request_id: &str,
        request: &impl Message,
    ) -> Result<Begun<'_, A, R>> {
        let request = self.once(request_id, request)?;
        let mut write = Write { request, ..self.write().await? };
        if let Some(once) = request
            && let Some(first) = requests::claim(&mut write, once.id, once.digest).await?
        {
            // The first may still be waiting for the commit that the two share.
            write.tx.commit().await?;
            return once.open(self.keys(), &first).map(Begun::Replay);
        }
        Ok(Begun::Fresh(write))
    }
}

impl<'a, A> Write<'a, A> {
    pub fn permit(&self) -> &'a Permit<A> {
        self.permit
    }

    /// Commits, and remembers `response` for a retry.
    pub async fn reply<R: Message>(mut self, response: R) -> Reply<R> {
        if let Some(once) = self.request {
            once.remember(&mut self, &response).await?;
        }
        self.commit().await?;
        Ok(tonic::Response::new(response))
    }

    pub async fn commit(mut self) -> Result<()> {
        let append =
            audit::append(self.permit.keys(), self.permit.record().as_ref().map(|record| &record.summary));
        append.execute(&mut self.tx).await?;
        self.tx.commit().await?;
        self.permit.record().take().into_iter().for_each(Record::stored);
        Ok(())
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
        &self.tx
    }
}

impl<A> DerefMut for Write<'_, A> {
    fn deref_mut(&mut self) -> &mut Conn {
        &mut self.tx
    }
}
