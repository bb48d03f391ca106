//! A grant with its settings found and its endpoints connected.

use std::sync::Arc;

use anyhow::Result;

use crate::cloud::{Cloud, Environment, Sources};
use crate::model::{Grant, Pairs};

pub struct Binding {
    pub grant: Arc<Grant>,
    pub settings: Arc<Pairs>,
    /// None when offline.
    pub cloud: Option<Arc<Cloud>>,
}

impl Binding {
    pub async fn new(grant: Grant, environment: &Environment) -> Result<Arc<Self>> {
        let sources = Sources::open(&grant, environment)?;
        let settings = Arc::new(sources.settings(&grant).await?);
        let cloud = match environment.client {
            Some(_) => Some(Arc::new(Cloud::connect(&grant, &sources).await?)),
            None => None,
        };
        Ok(Arc::new(Self { grant: Arc::new(grant), settings, cloud }))
    }
}
