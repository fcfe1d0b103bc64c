//! Where an address leads. It is judged as a number, so no spelling of it matters.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Public,
    /// This computer or a private network, where only a deployment's mirror may be.
    Internal,
    /// Link-local, a cloud's metadata service, or no single host. Nothing allows these.
    Forbidden,
}

pub(crate) fn reach(address: IpAddr) -> Reach {
    match address {
        IpAddr::V4(address) => reach_v4(address),
        IpAddr::V6(address) => reach_v6(address),
    }
}

fn reach_v4(address: Ipv4Addr) -> Reach {
    match address.octets() {
        // Azure's and Alibaba's metadata lie outside the link-local range, and Oracle's in 192.0.0.
        [0 | 224.., ..]
        | [169, 254, ..]
        | [168, 63, 129, 16]
        | [100, 100, 100, 200]
        | [192, 0, 0, _] => Reach::Forbidden,
        [10 | 127, ..]
        | [100, 64..=127, ..]
        | [172, 16..=31, ..]
        | [192, 168, ..]
        | [198, 18..=19, ..] => Reach::Internal,
        _ => Reach::Public,
    }
}

fn reach_v6(address: Ipv6Addr) -> Reach {
    let carried =
        |high: u16, low: u16| reach_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, 1] => Reach::Internal,
        // Mapped, NAT64 and 6to4 addresses lead where the IPv4 address in them does.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => carried(high, low),
        // Teredo hides one, and these are Amazon's and Google's metadata.
        [0x2001, 0, ..] | [0xfd00, 0xec2, ..] | [0xfd20, 0xce, ..] => Reach::Forbidden,
        [0xfc00..=0xfdff, ..] => Reach::Internal,
        [0x2000..=0x3fff, ..] => Reach::Public,
        _ => Reach::Forbidden,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_range_is_known_to_its_edges_and_inside_ipv6() {
        let cases = [
            (
                Reach::Public,
                "8.8.8.8 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::808:808",
            ),
            (
                Reach::Internal,
                "127.0.0.1 127.255.0.2 10.0.0.1 100.64.0.0 172.16.0.0 172.31.255.255 192.168.1.1 198.19.0.1 ::1 fd12::1 ::ffff:127.0.0.1 64:ff9b::a00:1 2002:c0a8:101::",
            ),
            (
                Reach::Forbidden,
                "0.0.0.0 169.254.169.254 168.63.129.16 100.100.100.200 192.0.0.192 224.0.0.1 255.255.255.255 :: ::127.0.0.1 fe80::1 fec0::1 ff02::1 \
                 fd00:ec2::254 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:a9fe:a9fe:: 2001::1",
            ),
        ];
        for (expected, addresses) in cases {
            for address in addresses.split_whitespace() {
                assert_eq!(reach(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
