//! The addresses that an ACL's host stands for.

use std::net::IpAddr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hosts {
    All,
    /// Those that share their first `bits` with `address`.
    Range {
        address: IpAddr,
        bits: u32,
    },
    /// A host name. Kafka stores one, but never looks it up.
    None,
}

impl Hosts {
    /// Only text with a slash can be wrong.
    pub fn parse(text: &str) -> Result<Hosts, &'static str> {
        let Some((address, bits)) = text.split_once('/') else {
            return Ok(match text.parse::<IpAddr>().map(|address| address.to_canonical()) {
                Ok(address) => Hosts::Range { address, bits: width(address) },
                Err(_) if text == super::WILDCARD => Hosts::All,
                Err(_) => Hosts::None,
            });
        };
        let address: IpAddr = address.parse().map_err(|_| "what comes before the slash is not an IP address")?;
        if address != address.to_canonical() {
            return Err("write an IPv4-mapped range as an IPv4 range");
        }
        let bits = bits.parse().ok().filter(|bits| *bits <= width(address));
        Ok(Hosts::Range {
            address,
            bits: bits.ok_or("the prefix length is not 0 to 32 for IPv4, or 0 to 128 for IPv6")?,
        })
    }

    pub fn contain(self, host: IpAddr) -> bool {
        let Hosts::Range { address, bits } = self else { return self == Hosts::All };
        // A socket that listens on both families reports an IPv4 client as a mapped address.
        match (address, host.to_canonical()) {
            (IpAddr::V4(address), IpAddr::V4(host)) => (address.to_bits() ^ host.to_bits()).leading_zeros() >= bits,
            (IpAddr::V6(address), IpAddr::V6(host)) => (address.to_bits() ^ host.to_bits()).leading_zeros() >= bits,
            _ => false,
        }
    }
}

fn width(address: IpAddr) -> u32 {
    if address.is_ipv4() { 32 } else { 128 }
}
