//! Prevents a request to an untrusted URL from reaching a private address. The connector uses the
//! addresses that were checked, so DNS rebinding cannot bypass the check.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use hyper_util::client::legacy::connect::dns::Name;
use tower::Service;

/// IANA's special-purpose networks, plus the multicast and reserved ranges.
const SPECIAL_V4: [(Ipv4Addr, u32); 14] = [
    (Ipv4Addr::UNSPECIFIED, 8),
    (Ipv4Addr::new(10, 0, 0, 0), 8),
    (Ipv4Addr::new(100, 64, 0, 0), 10),
    (Ipv4Addr::new(127, 0, 0, 0), 8),
    (Ipv4Addr::new(169, 254, 0, 0), 16),
    (Ipv4Addr::new(172, 16, 0, 0), 12),
    (Ipv4Addr::new(192, 0, 0, 0), 24),
    (Ipv4Addr::new(192, 0, 2, 0), 24),
    (Ipv4Addr::new(192, 88, 99, 0), 24),
    (Ipv4Addr::new(192, 168, 0, 0), 16),
    (Ipv4Addr::new(198, 18, 0, 0), 15),
    (Ipv4Addr::new(198, 51, 100, 0), 24),
    (Ipv4Addr::new(203, 0, 113, 0), 24),
    (Ipv4Addr::new(224, 0, 0, 0), 3),
];
/// Excludes loopback, link-local, unique-local, IPv4-mapped and NAT64 addresses.
const GLOBAL_V6: (Ipv6Addr, u32) = (Ipv6Addr::new(0x2000, 0, 0, 0, 0, 0, 0, 0), 3);
const SPECIAL_V6: [(Ipv6Addr, u32); 4] = [
    (Ipv6Addr::new(0x2001, 0, 0, 0, 0, 0, 0, 0), 23),
    (Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 0), 32),
    (Ipv6Addr::new(0x2002, 0, 0, 0, 0, 0, 0, 0), 16),
    (Ipv6Addr::new(0x3fff, 0, 0, 0, 0, 0, 0, 0), 20),
];
pub(super) const NOT_PUBLIC_MESSAGE: &str = "its address is not a public one";

/// A resolver that rejects a name if any of its addresses is not public.
#[derive(Clone, Debug)]
pub(super) struct PublicOnlyResolver<R>(pub(super) R);

impl<R> Service<Name> for PublicOnlyResolver<R>
where
    R: Service<
            Name,
            Response: Iterator<Item = SocketAddr>,
            Error = io::Error,
            Future: Send + 'static,
        >,
{
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let lookup = self.0.call(name);
        Box::pin(async {
            let addresses: Vec<_> = lookup.await?.collect();
            if addresses.iter().all(|address| is_public(address.ip())) {
                Ok(addresses.into_iter())
            } else {
                Err(io::Error::other(NOT_PUBLIC_MESSAGE))
            }
        })
    }
}

/// A `host` that is an IP literal bypasses the resolver, so it needs a separate check.
pub(super) fn is_private_literal(host: &str) -> bool {
    host.trim_matches(['[', ']']).parse().is_ok_and(|address| !is_public(address))
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => !SPECIAL_V4.iter().any(|&(network, prefix_length)| {
            (address.to_bits() ^ network.to_bits()).leading_zeros() >= prefix_length
        }),
        IpAddr::V6(address) => {
            let is_in_network = |&(network, prefix_length): &(Ipv6Addr, u32)| {
                (address.to_bits() ^ network.to_bits()).leading_zeros() >= prefix_length
            };
            is_in_network(&GLOBAL_V6) && !SPECIAL_V6.iter().any(is_in_network)
        }
    }
}

/// These tests open no connection, so that a bug in the guard cannot send traffic.
#[cfg(test)]
mod tests {
    use tower::{ServiceExt, service_fn};
    use url::Url;

    use super::*;

    #[test]
    fn classifies_an_ip_literal_in_every_notation() {
        let is_private = |host: &str| {
            is_private_literal(Url::parse(&format!("https://{host}/")).unwrap().host_str().unwrap())
        };
        let private_hosts = "127.0.0.1 127.1 2130706433 0x7f.1 0177.0.0.1 0.0.0.0 10.1.2.3 100.64.0.1 169.254.169.254 172.31.255.255 192.168.0.1 \
            198.19.0.1 224.0.0.1 255.255.255.255 [::] [::1] [::ffff:10.0.0.1] [64:ff9b::a00:1] [2001::1] [2002:a00:1::] [fd00:ec2::254] [fe80::1] [ff02::1]";
        for host in private_hosts.split_whitespace() {
            assert!(is_private(host), "{host}");
        }
        for host in [
            "8.8.8.8",
            "100.128.0.1",
            "172.32.0.1",
            "223.255.255.254",
            "[2001:4860::1]",
            "[2606:4700::1]",
            "example.com",
        ] {
            assert!(!is_private(host), "{host}");
        }
    }

    #[tokio::test]
    async fn rejects_a_name_with_any_private_address() {
        let resolve = async |addresses: &[&str]| {
            let addresses: Vec<_> = addresses
                .iter()
                .map(|address| SocketAddr::new(address.parse().unwrap(), 443))
                .collect();
            let resolver =
                service_fn(move |_: Name| std::future::ready(Ok(addresses.clone().into_iter())));
            PublicOnlyResolver(resolver)
                .oneshot("client.test".parse().unwrap())
                .await
                .map(Iterator::count)
                .map_err(|error| error.to_string())
        };
        assert_eq!(resolve(&["8.8.8.8", "2606:4700::1"]).await, Ok(2));
        assert_eq!(resolve(&["8.8.8.8", "10.0.0.1"]).await, Err(NOT_PUBLIC_MESSAGE.to_owned()));
        assert_eq!(resolve(&["::ffff:127.0.0.1"]).await, Err(NOT_PUBLIC_MESSAGE.to_owned()));
    }
}
