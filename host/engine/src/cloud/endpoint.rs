//! One HTTP endpoint of a grant.

use anyhow::{Context, Result, bail, ensure};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, SET_COOKIE};
use reqwest::{Certificate, Client, Method, StatusCode, Url, redirect, retry};
use secrecy::SecretString;

use super::auth::Signer;
use super::secret_parameters::References;
use super::{Sources, redact};
use crate::model::wit::{Request, Response};
use crate::model::{clip, grant};

const MOST_REPLY_BYTES: usize = 64 << 20;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// No grant can hand these to a module: they carry the credential or choose the server.
const HOST_HEADERS: [&str; 4] = ["authorization", "proxy-authorization", "host", "accept-encoding"];

pub struct Endpoint {
    rules: grant::Endpoint,
    base: String,
    client: Client,
    signer: Signer,
    cluster: kube::Client,
    limiter: Option<DefaultDirectRateLimiter>,
}

/// A request that the grant allows.
pub struct Checked<'a> {
    endpoint: &'a Endpoint,
    request: Request,
    references: References,
    pub is_write: bool,
}

impl Endpoint {
    pub async fn connect(rules: &grant::Endpoint, sources: &Sources<'_>) -> Result<Self> {
        let base = sources.require("the URL", &rules.url).await?;
        let is_http = Url::parse(&base)
            .is_ok_and(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none());
        ensure!(is_http, "the URL from {} is not of the form https://HOST/PATH", rules.url);

        let mut client = Client::builder()
            .user_agent(concat!("wasm-ccm/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .timeout(sources.environment.cloud_timeout)
            .pool_max_idle_per_host(32);
        if rules.direct {
            client = client.no_proxy();
        }
        if let Some(source) = &rules.ca_bundle {
            let pem = sources.require("the CA bundle", source).await?;
            let roots =
                Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|roots| !roots.is_empty());
            client =
                client.tls_certs_only(roots.context("the CA bundle holds no PEM certificate")?);
        }
        let client = client.build()?;
        let quota = rules
            .rate_limit
            .map(|limit| Quota::per_second(limit.per_second).allow_burst(limit.burst));
        Ok(Self {
            rules: rules.clone(),
            base: base.trim_end_matches('/').to_owned(),
            signer: Signer::new(rules.auth.as_ref(), sources, &client).await?,
            client,
            cluster: sources.environment.client.clone().context("there is no cluster")?,
            limiter: quota.map(RateLimiter::direct),
        })
    }

    pub fn check(&self, request: Request, namespace: Option<&str>) -> Result<Checked<'_>, String> {
        // Servers decode an escaped slash before they route, so escaping alone is not enough.
        let climbs = |segment: &&String| {
            matches!(segment.as_str(), "" | "." | "..") || segment.contains(['/', '\\'])
        };
        if let Some(segment) = request.path.iter().find(climbs) {
            return Err(format!(
                "the path segment {:?} could leave its endpoint",
                clip(segment, 100)
            ));
        }
        let forbidden = |name: &str| {
            HOST_HEADERS.contains(&name.to_ascii_lowercase().as_str())
                || !self.rules.allows_header(name)
        };
        if let Some((name, _)) = request.headers.iter().find(|header| forbidden(&header.0)) {
            return Err(format!("the grant does not allow the header {:?}", clip(name, 100)));
        }
        let is_write = self.rules.writes.iter().any(|operation| operation.matches(&request));
        if !is_write && !self.rules.reads.iter().any(|operation| operation.matches(&request)) {
            return Err(format!("the grant does not allow {}", operation(&request)));
        }
        let references =
            References::find(&request.query, &self.rules.secret_parameters, namespace)?;
        Ok(Checked { endpoint: self, request, references, is_write })
    }

    async fn exchange(&self, mut request: Request, references: References) -> Result<Response> {
        let mut hidden = Box::pin(references.fill(&mut request.query, &self.cluster)).await?;
        let path = request
            .path
            .iter()
            .map(|segment| format!("/{}", utf8_percent_encode(segment, ESCAPED)));
        let url = self.base.clone() + &path.collect::<String>();
        let json = HeaderValue::from_static("application/json");
        let mut headers = HeaderMap::from_iter([(ACCEPT, json.clone()), (CONTENT_TYPE, json)]);
        for (name, value) in request.headers {
            headers.insert(HeaderName::try_from(name)?, HeaderValue::try_from(value)?);
        }
        let method = Method::from_bytes(request.method.as_bytes())?;
        let mut outgoing = self.client.request(method, url).query(&request.query).headers(headers);
        if let Some(body) = request.body {
            outgoing = outgoing.body(body);
        }
        if let Some(limiter) = &self.limiter {
            limiter.until_ready().await;
        }
        // A URL may hold a signature, so no error shows it.
        let mut outgoing = outgoing.build().map_err(reqwest::Error::without_url)?;
        hidden.extend(Box::pin(self.signer.sign(&mut outgoing)).await?);
        let reply = self.client.execute(outgoing).await.map_err(reqwest::Error::without_url)?;
        if reply.status() == StatusCode::UNAUTHORIZED {
            self.signer.note_rejection().await;
        }
        self.read(reply, &hidden).await
    }

    async fn read(
        &self,
        mut reply: reqwest::Response,
        hidden: &[SecretString],
    ) -> Result<Response> {
        let status = reply.status();
        if status.is_redirection() {
            bail!(
                "the cloud answered with a redirect (HTTP {}), which is never followed",
                status.as_u16()
            );
        }
        let text = |bytes: &[u8]| redact::hide(String::from_utf8_lossy(bytes).into_owned(), hidden);
        let visible = reply.headers().iter().filter(|header| header.0 != SET_COOKIE);
        let headers =
            visible.map(|(name, value)| (name.to_string(), text(value.as_bytes()))).collect();
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(reqwest::Error::without_url)? {
            body.extend_from_slice(&chunk);
            ensure!(
                body.len() <= MOST_REPLY_BYTES,
                "the reply is larger than {} MiB",
                MOST_REPLY_BYTES >> 20
            );
        }
        Ok(Response {
            status: status.as_u16(),
            headers,
            body: redact::strip(text(&body), &self.rules.strip),
        })
    }
}

impl Checked<'_> {
    pub fn operation(&self) -> String {
        operation(&self.request)
    }

    pub async fn send(self) -> Result<Response, String> {
        let operation = self.operation();
        let reply = self.endpoint.exchange(self.request, self.references).await;
        tracing::debug!(status = reply.as_ref().ok().map(|reply| reply.status), "{operation}");
        reply.map_err(|cause| format!("{operation} failed: {cause:#}"))
    }
}

fn operation(request: &Request) -> String {
    clip(&format!("{} /{}", request.method, request.path.join("/")), 300)
}
