//! A permit's transaction. The change, its audit record and its remembered response commit together.

use std::ops::{Deref, DerefMut};

use paddock_api::{Error, Result};
use paddock_store::{Conn, audit, requests};
use prost::Message;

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
        Ok(Write { permit: self, tx: self.db.begin().await?, request: None })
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
                return R::decode(first.as_slice()).map(Begun::Replay).map_err(Error::internal);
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
            requests::remember(&mut self.tx, key, response.encode_to_vec()).await?;
        }
        self.commit().await?;
        Ok(tonic::Response::new(response))
    }

    pub async fn commit(mut self) -> Result<()> {
        let summary = self.permit.record().as_ref().map(|(_, summary)| summary.clone());
        if let Some(summary) = summary {
            audit::append(&mut self.tx, &summary).await?;
        }
        self.tx.commit().await?;
        self.permit.record().take();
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
