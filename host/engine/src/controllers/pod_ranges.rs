//! Cuts the cluster's CIDRs into a block for each Node.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::{Result, ensure};
use ipnet::IpNet;

/// As upstream: more blocks than this in one CIDR are refused.
const MOST_BLOCK_BITS: u8 = 24;

#[derive(Debug, Clone)]
pub struct Range {
    cidr: IpNet,
    mask: u8,
    /// Goes round, so that a block that was just freed is not given out at once.
    next: u32,
}

impl Range {
    pub fn new(cidr: IpNet, mask: u8) -> Result<Self> {
        let bits = mask.checked_sub(cidr.prefix_len()).filter(|_| mask <= cidr.max_prefix_len());
        ensure!(
            bits.is_some_and(|bits| bits <= MOST_BLOCK_BITS),
            "--cluster-cidr {cidr} cannot be cut into /{mask} blocks"
        );
        Ok(Self { cidr: cidr.trunc(), mask, next: 0 })
    }

    /// The blocks that any of these overlaps, whatever its size.
    pub fn occupied<'a>(&self, used: impl Iterator<Item = &'a IpNet>) -> BTreeSet<u32> {
        let mut occupied = BTreeSet::new();
        for used in used {
            if used.contains(&self.cidr) {
                occupied.extend(0..self.count());
            } else if self.cidr.contains(used) {
                occupied.extend(self.index_of(used.network())..=self.index_of(used.broadcast()));
            }
        }
        occupied
    }

    pub fn allocate(&mut self, occupied: &mut BTreeSet<u32>) -> Option<IpNet> {
        let index = (self.next..self.count())
            .chain(0..self.next)
            .find(|index| !occupied.contains(index))?;
        occupied.insert(index);
        self.next = index + 1;
        let start = bits(self.cidr.network()) + (u128::from(index) << self.host_bits());
        let address = match self.cidr {
            IpNet::V4(_) => Ipv4Addr::from_bits(start as u32).into(),
            IpNet::V6(_) => Ipv6Addr::from_bits(start).into(),
        };
        IpNet::new(address, self.mask).ok()
    }

    fn count(&self) -> u32 {
        1 << (self.mask - self.cidr.prefix_len())
    }

    fn host_bits(&self) -> u8 {
        (self.cidr.max_prefix_len() - self.mask).min(127)
    }

    fn index_of(&self, address: IpAddr) -> u32 {
        ((bits(address) - bits(self.cidr.network())) >> self.host_bits()) as u32
    }
}

fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all_free(cidr: &str, mask: u8, used: &[&str]) -> Vec<String> {
        let mut range = Range::new(cidr.parse().unwrap(), mask).unwrap();
        let used: Vec<IpNet> = used.iter().map(|it| it.parse().unwrap()).collect();
        let mut occupied = range.occupied(used.iter());
        std::iter::from_fn(|| range.allocate(&mut occupied))
            .map(|block| block.to_string())
            .collect()
    }

    #[test]
    fn no_block_overlaps_a_range_in_use_of_any_size() {
        let used = ["10.0.0.0/23", "10.0.3.128/25", "10.9.0.0/24", "fd00::/64"];
        assert_eq!(all_free("10.0.0.0/22", 24, &used), ["10.0.2.0/24"]);
        assert_eq!(all_free("10.0.0.0/22", 24, &["10.0.0.0/8"]), [""; 0]);
        assert_eq!(all_free("fd00::/63", 64, &used), ["fd00:0:0:1::/64"]);
    }

    #[test]
    fn a_mask_that_does_not_fit_is_refused() {
        for (cidr, mask) in [("10.0.0.0/25", 24), ("10.0.0.0/8", 33), ("fd00::/8", 64)] {
            assert!(Range::new(cidr.parse().unwrap(), mask).is_err(), "{cidr}");
        }
    }
}
