//! A permit's transaction. The change, its audit record and its remembered response commit together.

use std::ops::{Deref, DerefMut};

use paddock_api::{Error, Result};
use paddock_store::{Conn, audit, requests};
use prost::Message;
use secrecy::ExposeSecret;

use crate::{Permit, Reply};

pub struct Write<'a, A> {
    permit: &'a Permit<A>,
    tx: Conn,
    request: Option<[u8; 32]>,
}

pub enum Begun<'a, A, R> {
    Fresh(Write<'a, A>),
    /// The request was made before, and this was its response.
    Replay(R),
}

impl<A> Permit<A> {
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
        let key = self.request_key(request_id)?;
        let mut write = self.write().await?;
        if let Some(key) = key {
            let digest = paddock_keys::digest(&[&request.encode_to_vec()]);
            if let Some(first) = requests::claim(&mut write, key, digest).await? {
                // The first may still be waiting for the commit that the two share.
                write.tx.commit().await?;
                let first = self.keys().open(&first, &[&key]).map_err(Error::internal)?;
                return R::decode(first.expose_secret()).map(Begun::Replay).map_err(Error::internal);
            }
            write.request = Some(key);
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
        if let Some(key) = self.request {
            // A response can hold a payload, such as the text of a card.
            let sealed =
                self.permit.keys().seal(&response.encode_to_vec(), &[&key]).map_err(Error::internal)?;
            requests::remember(&mut self.tx, key, sealed).await?;
        }
        self.commit().await?;
        Ok(tonic::Response::new(response))
    }

    pub async fn commit(mut self) -> Result<()> {
        let summary = self.permit.record().as_ref().map(|record| record.summary.clone());
        if let Some(summary) = summary {
            audit::append(&mut self.tx, self.permit.keys(), &summary).await?;
        }
        self.tx.commit().await?;
        if let Some(record) = self.permit.record().take() {
            record.summary.describe(&record.span);
            record.slot.stored();
        }
        Ok(())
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
