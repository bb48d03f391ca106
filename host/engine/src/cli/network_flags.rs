//! Upstream's flags for routes and pod CIDRs.

use anyhow::{Context, Result, ensure};
use clap::{ArgAction, Args, ValueEnum};
use ipnet::IpNet;

use super::flags::go_bool;
use crate::controllers::pod_cidrs::Allocator;
use crate::controllers::pod_ranges::Range;

#[derive(Args)]
#[command(next_help_heading = "Pod network")]
pub struct NetworkFlags {
    /// Starts the names of routes
    #[arg(long, default_value = "kubernetes")]
    pub cluster_name: String,
    /// The pods' CIDR, or one for each family. Without it no route is managed
    #[arg(long, default_value = "", hide_default_value = true, value_name = "CIDR[,CIDR]")]
    cluster_cidr: String,
    /// Keep a route for each Node's pod CIDR, if the module can
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "true", value_parser = go_bool)]
    configure_cloud_routes: bool,
    /// Give each Node a pod CIDR, if the vendor's controller does
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "false", value_parser = go_bool)]
    allocate_node_cidrs: bool,
    /// Whether pod CIDRs are cut from --cluster-cidr, or copied from the cloud
    #[arg(long, value_enum, default_value = "RangeAllocator")]
    cidr_allocator_type: AllocatorType,
    /// The size of a Node's block in a single-stack cluster
    #[arg(long)]
    node_cidr_mask_size: Option<u8>,
    /// The size of a Node's IPv4 block
    #[arg(long, default_value = "24")]
    node_cidr_mask_size_ipv4: u8,
    /// The size of a Node's IPv6 block
    #[arg(long, default_value = "64")]
    node_cidr_mask_size_ipv6: u8,
    /// Kept out of the Nodes' blocks
    #[arg(long, default_value = "", hide_default_value = true, value_name = "CIDR[,CIDR]")]
    service_cluster_ip_range: String,
}

#[derive(Clone, Copy, ValueEnum)]
enum AllocatorType {
    #[value(name = "RangeAllocator")]
    Range,
    #[value(name = "CloudAllocator")]
    Cloud,
}

impl NetworkFlags {
    /// None if routes are not to be managed.
    pub fn route_cidrs(&self) -> Result<Option<String>> {
        let cidrs: Vec<_> =
            cidrs("--cluster-cidr", &self.cluster_cidr)?.iter().map(IpNet::to_string).collect();
        Ok((self.configure_cloud_routes && !cidrs.is_empty()).then(|| cidrs.join(",")))
    }

    pub fn allocator(&self) -> Result<Option<Allocator>> {
        let cluster = match (self.allocate_node_cidrs, self.cidr_allocator_type) {
            (false, _) => return Ok(None),
            (true, AllocatorType::Cloud) => return Ok(Some(Allocator::Cloud)),
            (true, AllocatorType::Range) => cidrs("--cluster-cidr", &self.cluster_cidr)?,
        };
        ensure!(!cluster.is_empty(), "--allocate-node-cidrs needs --cluster-cidr");
        ensure!(
            cluster.len() == 1 || self.node_cidr_mask_size.is_none(),
            "--node-cidr-mask-size is for a single family"
        );
        let range = |cidr: IpNet| {
            let by_family = if cidr.addr().is_ipv4() {
                self.node_cidr_mask_size_ipv4
            } else {
                self.node_cidr_mask_size_ipv6
            };
            Range::new(cidr, self.node_cidr_mask_size.unwrap_or(by_family))
        };
        Ok(Some(Allocator::Ranges {
            ranges: cluster.into_iter().map(range).collect::<Result<_>>()?,
            reserved: cidrs("--service-cluster-ip-range", &self.service_cluster_ip_range)?,
        }))
    }
}

fn cidrs(flag: &str, text: &str) -> Result<Vec<IpNet>> {
    let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
    let parse =
        |item: &str| item.parse().ok().with_context(|| format!("{flag}: {item:?} is not a CIDR"));
    let cidrs: Vec<IpNet> = items.map(parse).collect::<Result<_>>()?;
    let ipv4 = cidrs.iter().filter(|cidr| cidr.addr().is_ipv4()).count();
    ensure!(ipv4 <= 1 && cidrs.len() - ipv4 <= 1, "{flag} takes one CIDR for each family");
    Ok(cidrs)
}
