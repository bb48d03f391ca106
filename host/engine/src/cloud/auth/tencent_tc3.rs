//! TC3-HMAC-SHA256.

use anyhow::Result;
use aws_lc_rs::hmac::{self, HMAC_SHA256, Key};
use jiff::Timestamp;
use reqwest::Request;
use reqwest::header::CONTENT_TYPE;
use sha2::{Digest, Sha256};

const SIGNED_HEADERS: &str = "content-type;host";

/// Gives the signature.
pub fn sign(
    request: &mut Request,
    service: &str,
    id: &str,
    key: &str,
    now: Timestamp,
) -> Result<String> {
    let url = request.url();
    let host = url.authority().rsplit('@').next().unwrap_or_default();
    let content_type =
        request.headers().get(CONTENT_TYPE).map_or(Ok(""), |value| value.to_str())?;
    let body = request.body().and_then(|body| body.as_bytes()).unwrap_or_default();
    let canonical = [
        request.method().as_str(),
        url.path(),
        url.query().unwrap_or_default(),
        &format!("content-type:{content_type}\nhost:{host}\n"),
        SIGNED_HEADERS,
        &hex::encode(Sha256::digest(body)),
    ]
    .join("\n");

    let (date, seconds) = (now.strftime("%F").to_string(), now.as_second());
    let scope = format!("{date}/{service}/tc3_request");
    let text =
        format!("TC3-HMAC-SHA256\n{seconds}\n{scope}\n{}", hex::encode(Sha256::digest(canonical)));
    let chain = |key: Vec<u8>, step: &str| {
        hmac::sign(&Key::new(HMAC_SHA256, &key), step.as_bytes()).as_ref().to_vec()
    };
    let signature = hex::encode(
        [&date, service, "tc3_request", &text].into_iter().fold(format!("TC3{key}").into(), chain),
    );

    request.headers_mut().insert("x-tc-timestamp", seconds.into());
    let credential =
        format!("Credential={id}/{scope}, SignedHeaders={SIGNED_HEADERS}, Signature={signature}");
    super::authorize(request, &format!("TC3-HMAC-SHA256 {credential}"))?;
    Ok(signature)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The vector was made with Tencent's Python SDK. Nothing is sent.
    #[test]
    fn it_agrees_with_the_vendors_signer() {
        let mut request =
            Request::new(reqwest::Method::POST, "https://clb.tencentcloudapi.com".parse().unwrap());
        request.headers_mut().insert(CONTENT_TYPE, "application/json".parse().unwrap());
        *request.body_mut() = Some(r#"{"LoadBalancerIds": ["lb-12345678"]}"#.into());
        sign(
            &mut request,
            "clb",
            "id",
            "example-key",
            Timestamp::from_second(1_700_000_000).unwrap(),
        )
        .unwrap();
        assert_eq!(request.headers()["x-tc-timestamp"], "1700000000");
        assert_eq!(
            request.headers()["authorization"],
            "TC3-HMAC-SHA256 Credential=id/2023-11-14/clb/tc3_request, SignedHeaders=content-type;host, \
             Signature=73a85c766403e24b2a1392322d274616ed23ed3ba82d9aee7fc82a982817bce3"
        );
    }
}
