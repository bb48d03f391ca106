//! CloudStack's HMAC-SHA1 over the query, version 3.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use aws_lc_rs::hmac::{self, HMAC_SHA1_FOR_LEGACY_USE_ONLY, Key};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::{SignedDuration, Timestamp};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Request;

/// As Java's `URLEncoder`, which the server verifies with.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'*');
const VALID_FOR: SignedDuration = SignedDuration::from_mins(15);

/// Gives the signature.
pub fn sign(
    request: &mut Request,
    api_key: &str,
    secret_key: &str,
    now: Timestamp,
) -> Result<String> {
    ensure!(
        request.body().is_none(),
        "the signature covers the query alone, so there can be no body"
    );
    let expires = format!("{:.0}", now + VALID_FOR);
    let added = [("apiKey", api_key), ("signatureversion", "3"), ("expires", &expires)];
    request.url_mut().query_pairs_mut().extend_pairs(added);

    let mut pairs: Vec<_> = request.url().query_pairs().collect();
    // The server checks only the first value of a name, and may use another.
    let mut names = HashSet::from(["signature".to_owned()]);
    ensure!(
        pairs.iter().all(|(name, _)| names.insert(name.to_lowercase())),
        "a parameter is repeated or reserved"
    );
    pairs.sort();
    let items: Vec<_> = pairs
        .iter()
        .map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, ESCAPED)))
        .collect();
    let key = Key::new(HMAC_SHA1_FOR_LEGACY_USE_ONLY, secret_key.as_bytes());
    let signature =
        BASE64_STANDARD.encode(hmac::sign(&key, items.join("&").to_lowercase().as_bytes()));
    request.url_mut().query_pairs_mut().append_pair("signature", &signature);
    Ok(signature)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signature(parameters: &[(&str, &str)]) -> Result<String> {
        let url = reqwest::Url::parse_with_params(
            "http://127.0.0.1/client/api?response=json",
            parameters,
        )
        .unwrap();
        sign(
            &mut Request::new(reqwest::Method::GET, url),
            "TestKey",
            "TestSecret",
            "2029-12-31T23:45:00Z".parse().unwrap(),
        )
    }

    #[test]
    fn it_agrees_with_the_known_vectors() {
        assert_eq!(signature(&[("command", "listZones")]).unwrap(), "8+oxnCXkO0r5IJ9+msHuWJJdilI=");
        assert_eq!(
            signature(&[("command", "listZones"), ("name", "a~b")]).unwrap(),
            "GdGWtZWHpN+Qoh9a72VDKX0d7jA="
        );
        let awkward = [
            ("command", "createKubernetesCluster"),
            ("name", "a b*c"),
            ("description", "x+y/é"),
            ("nodeofferings[0].node", "worker"),
        ];
        assert_eq!(signature(&awkward).unwrap(), "DLODfi+B1pVey2dlptWvrWsA41o=");
    }

    #[test]
    fn a_repeated_or_reserved_name_is_refused() {
        for name in ["COMMAND", "apikey", "Signature"] {
            assert!(signature(&[("command", "listZones"), (name, "x")]).is_err(), "{name}");
        }
    }
}
