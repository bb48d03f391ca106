//! Annotations that mean the same on every cloud. A provider says what each stands for in its own
//! terms, or that it cannot be had.

use std::net::IpAddr;

use crate::{Annotation, Declared, Diagnostics, Service};

/// What one portable annotation asks for.
#[derive(Debug, Clone, PartialEq)]
pub enum Wish {
    Internal(bool),
    /// The version, or 0 for off.
    ProxyProtocol(u8),
    Algorithm(Algorithm),
    /// A whole number with `s`, `m` or `h`.
    IdleTimeout(String),
    Address(String),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Algorithm {
    RoundRobin,
    LeastConnections,
    SourceIp,
}

/// One of the vendor's own inputs.
#[derive(Debug, Clone, PartialEq)]
pub enum Native {
    /// An empty value stands for leaving it out.
    Annotation(&'static str, String),
    LoadBalancerIp(String),
    ClientIpAffinity,
}

/// The error says what the cloud offers instead.
pub type Mapped = Result<Vec<Native>, &'static str>;

const ANNOTATIONS: [Annotation<Wish>; 5] = [
    Annotation::new(
        "wasm-ccm.dev/internal",
        "true or false",
        |value| value.parse().ok().map(Wish::Internal),
        "Portable: keeps the load balancer off the internet",
    ),
    Annotation::new(
        "wasm-ccm.dev/proxy-protocol",
        "v1, v2, true (v1) or false",
        |value| match value {
            "false" => Some(Wish::ProxyProtocol(0)),
            "v1" | "true" => Some(Wish::ProxyProtocol(1)),
            "v2" => Some(Wish::ProxyProtocol(2)),
            _ => None,
        },
        "Portable: sends a PROXY protocol header",
    ),
    Annotation::new(
        "wasm-ccm.dev/algorithm",
        "round-robin, least-connections or source-ip",
        |value| match value.replace('_', "-").as_str() {
            "round-robin" => Some(Wish::Algorithm(Algorithm::RoundRobin)),
            "least-connections" => Some(Wish::Algorithm(Algorithm::LeastConnections)),
            "source-ip" => Some(Wish::Algorithm(Algorithm::SourceIp)),
            _ => None,
        },
        "Portable: how connections are spread",
    ),
    Annotation::new(
        "wasm-ccm.dev/idle-timeout",
        "a positive whole number with s, m or h, such as 90s",
        |value| {
            let number =
                value.strip_suffix(['s', 'm', 'h']).filter(|number| !number.starts_with('+'))?;
            (number.parse::<u32>().ok()? > 0).then(|| Wish::IdleTimeout(value.to_owned()))
        },
        "Portable: how long a silent connection stays open",
    ),
    Annotation::new(
        "wasm-ccm.dev/address",
        "an IP address",
        |value| value.parse::<IpAddr>().ok().map(|_| Wish::Address(value.to_owned())),
        "Portable: an address that you have reserved",
    )
    .names("address"),
];

pub(crate) fn declared() -> impl Iterator<Item = Declared> {
    ANNOTATIONS.iter().map(|annotation| annotation.declared)
}

/// Rewrites the Service in the vendor's terms.
pub(crate) fn apply(
    service: &mut Service,
    map: fn(&Wish, &Service) -> Mapped,
    diagnostics: &mut Diagnostics,
) {
    for annotation in &ANNOTATIONS {
        let Some(wish) = annotation.read(service, diagnostics) else { continue };
        let (key, value) =
            (annotation.key(), annotation.raw(service).unwrap_or_default().to_owned());
        let yields = service.yielding_annotations.iter().any(|it| it == key);
        let natives = map(&wish, service).unwrap_or_else(|instead| {
            diagnostics.refuse(key, format!("{value:?} is not supported by this cloud: {instead}"));
            Vec::new()
        });
        match natives.iter().find_map(|native| conflict(native, service, yields)) {
            None => natives.into_iter().for_each(|native| set(native, service)),
            Some(_) if yields => {}
            Some(other) => {
                _ = diagnostics.refuse(key, format!("{value:?} conflicts with {other}: remove one"))
            }
        }
    }
}

/// What a policy has only defaulted, or a vendor's controller wrote back, gives way to what a
/// user wrote. Between two such values, the vendor's stays.
fn conflict(native: &Native, service: &Service, yields: bool) -> Option<String> {
    let spelling = |value: &str| value.to_ascii_lowercase().replace('-', "_");
    let (field, wanted, written) = match native {
        Native::Annotation(key, _)
            if !yields && service.yielding_annotations.iter().any(|it| it == key) =>
        {
            return None;
        }
        Native::Annotation(key, wanted) => (*key, wanted, service.annotations.get(*key)?),
        Native::LoadBalancerIp(wanted) => {
            ("spec.loadBalancerIP", wanted, service.load_balancer_ip.as_ref()?)
        }
        Native::ClientIpAffinity => return None,
    };
    (!written.is_empty() && spelling(written) != spelling(wanted))
        .then(|| format!("{field} {written:?}"))
}

fn set(native: Native, service: &mut Service) {
    match native {
        Native::Annotation(key, value) => _ = service.annotations.insert(key.to_owned(), value),
        Native::LoadBalancerIp(ip) => service.load_balancer_ip = Some(ip),
        // Kubernetes' own default.
        Native::ClientIpAffinity => _ = service.client_ip_affinity.get_or_insert(10_800),
    }
}
