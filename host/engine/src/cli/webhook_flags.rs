//! The flags of the admission webhook.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args};
use reqwest::Url;

use super::flags::{duration, go_bool};
use crate::controllers::webhook::certificate::Supply;
use crate::controllers::webhook::{Address, Options};
use crate::model::Key;

#[derive(Args)]
#[command(next_help_heading = "Admission webhook")]
pub struct WebhookFlags {
    /// Check Services when they are applied
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "false", value_parser = go_bool)]
    webhook: bool,
    #[arg(long, default_value = "0.0.0.0", value_name = "IP")]
    webhook_bind_address: IpAddr,
    #[arg(long, default_value = "10260", value_name = "PORT")]
    webhook_secure_port: u16,
    /// The Service in the controller's namespace whose port 443 leads to the webhook
    #[arg(long, default_value = "wasm-ccm-webhook", value_name = "NAME")]
    webhook_service: String,
    /// Where the API server reaches the webhook, in place of that Service
    #[arg(long, value_name = "URL")]
    webhook_url: Option<Url>,
    /// The life of a certificate that the controller issues. It is renewed halfway
    #[arg(long, default_value = "2160h", value_parser = duration)]
    webhook_certificate_lifetime: Duration,
    /// Use this certificate. You then register the webhook yourself
    #[arg(long, value_name = "FILE", requires = "webhook_tls_private_key_file")]
    webhook_tls_cert_file: Option<PathBuf>,
    #[arg(long, value_name = "FILE", requires = "webhook_tls_cert_file")]
    webhook_tls_private_key_file: Option<PathBuf>,
}

impl WebhookFlags {
    /// None if the webhook is off.
    pub fn options(&self, namespace: &str) -> Option<Options> {
        let supply =
            match self.webhook_tls_cert_file.clone().zip(self.webhook_tls_private_key_file.clone())
            {
                Some((certificate, key)) => Supply::Given { certificate, key },
                None => Supply::Issued {
                    namespace: namespace.to_owned(),
                    address: self.webhook_url.clone().map_or(
                        Address::Service(Key::new(namespace, &self.webhook_service)),
                        Address::Url,
                    ),
                    lifetime: self.webhook_certificate_lifetime,
                },
            };
        self.webhook.then(|| Options {
            listen: (self.webhook_bind_address, self.webhook_secure_port).into(),
            supply,
        })
    }
}
