//! Fills in parameters that refer to a Secret, so that its value never reaches a module.

use anyhow::{Context, Result};
use kube::Client;
use secrecy::SecretString;

use super::sources::read_secret;
use crate::model::grant::SecretKey;
use crate::model::names::is_object_name;

const PREFIX: &str = "secret:";

/// The position in the query of each reference, with what it refers to.
pub struct References(Vec<(usize, SecretKey)>);

impl References {
    /// In a parameter that the grant does not name, `secret:` is just text. `namespace` is that
    /// of the pass's subjects, if they have one in common.
    pub fn find(
        query: &[(String, String)],
        granted: &[String],
        namespace: Option<&str>,
    ) -> Result<Self, String> {
        let mut references = Vec::new();
        for (position, (parameter, value)) in query.iter().enumerate() {
            let Some(reference) =
                value.strip_prefix(PREFIX).filter(|_| granted.contains(parameter))
            else {
                continue;
            };
            let namespace = namespace
                .ok_or("it referred to a Secret outside a pass for one namespace")?
                .to_owned();
            let (name, key) =
                reference.split_once('/').filter(|(name, _)| is_object_name(name)).ok_or_else(
                    || format!("the parameter {parameter} is not of the form {PREFIX}NAME/KEY"),
                )?;
            references.push((
                position,
                SecretKey { namespace, name: name.to_owned(), key: key.to_owned() },
            ));
        }
        Ok(Self(references))
    }

    /// Gives the values, which a reply must not show.
    pub async fn fill(
        self,
        query: &mut [(String, String)],
        client: &Client,
    ) -> Result<Vec<SecretString>> {
        let mut values = Vec::new();
        for (position, place) in self.0 {
            let missing = || {
                format!("the Secret {}/{} has no key {}", place.namespace, place.name, place.key)
            };
            query[position].1 = read_secret(client, &place).await?.with_context(missing)?;
            values.push(query[position].1.as_str().into());
        }
        Ok(values)
    }
}
